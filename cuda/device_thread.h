/*
 * The one thread that issues jobs and sees them finish. It polls events, since the driver's own
 * ways to wait take some 20 microseconds longer, and its callbacks never come after a fault.
 */
#pragma once

#include "backend/job_queue.h"
#include "stream.h"

struct device_thread {
    struct driver *cu;
    uint64_t poll_ns;
    struct job_queue queue; /* Any thread pushes. */
    struct stream streams[LANE_COUNT];
    pthread_t thread;
};

/* On a zeroed struct, in the context. */
gpuc_status device_thread_start(struct device_thread *device, struct driver *cu, uint64_t poll_ns,
                                struct error *err);

/* Waits for the jobs so far. */
void device_thread_stop(struct device_thread *device);
