/*
 * The one thread that issues jobs and sees them finish. It polls events, since the driver's own
 * ways to wait take some 20 microseconds longer, and its callbacks never come after a fault.
 *
 * Waking a thread can take longer than a whole small request. So this one does not wait to be woken
 * by a job: it sleeps on the clients' sockets, wakes side by side with the loop, and then polls for
 * as long as the loop does. It needs an epoll set of its own for that. To poll the loop's would
 * lose signals, since a signalfd is not ready to any thread but the one that a signal was sent to.
 */
#pragma once

#include <pthread.h>

#include "backend/job_queue.h"
#include "stream.h"

struct device_thread {
    struct driver *cu;
    uint64_t poll_ns;
    int sockets_fd; /* That epoll set. */
    atomic_bool expects_jobs;
    bool has_had_jobs;      /* Since it last slept. */
    struct job_queue queue; /* Any thread pushes. */
    struct stream streams[LANE_COUNT];
    pthread_t thread;
};

/* `device` must be zeroed, and the caller must be in the driver's context. */
gpuc_status device_thread_start(struct device_thread *device, struct driver *cu, uint64_t poll_ns,
                                struct error *err);

/* As in backend_ops. Any thread. */
void device_thread_expect_jobs(struct device_thread *device, bool soon);
void device_thread_wake_with(struct device_thread *device, int fd);

/* It returns once every job that was pushed has finished. */
void device_thread_stop(struct device_thread *device);
