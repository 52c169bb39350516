/*
 * The loop's side of a backend: it submits jobs, sends slow calls to workers, brings both back to
 * the loop, and notices when either stops making progress. Loop thread.
 *
 * The backend's thread pushes each finished job on a queue. For a moment after any activity the
 * loop polls that queue, since waking it would take longer than a small job does; at other times
 * the push wakes it. While anything is in flight, a timer checks that it is still making progress.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <uv.h>

#include "backend/job_queue.h"

/* Of libuv's workers, the heap, the pool and the host tier take one each, and copies the rest. */
#define DEVICE_WORKERS "12"
enum { DEVICE_MAX_COMPILES = 2 };

struct device;

/* The progress counter of something in flight, and the time at which it last changed. */
struct heartbeat {
    uint64_t since_ns;
    unsigned progress;
};

/* The caller fills in the members before the blank line, here and in a call. */
struct device_job {
    struct job job;
    void (*done)(struct device_job *job);
    uint64_t first_ns; /* When it became the first of its lane, and so began to run. */

    struct device *device;
    struct heartbeat heartbeat;
    TAILQ_ENTRY(device_job) link;
};

struct device_call {
    void (*run)(struct device_call *call);  /* On a worker. */
    void (*done)(struct device_call *call); /* Afterwards, on the loop. */
    bool compiles;        /* Only a few such calls run at once, and they may take longer. */
    atomic_uint progress; /* A long `run` bumps this as it goes. */

    struct device *device;
    uv_work_t work;
    struct heartbeat heartbeat;
    TAILQ_ENTRY(device_call) link;
};

struct device_config {
    uint64_t poll_ns;
    uint64_t stall_timeout_ms;
    /* Called when this process can no longer use the device. It must not return. */
    void (*give_up)(void *context, const char *reason);
    void *context;
};

struct device {
    uv_loop_t *loop;
    struct backend *backend;
    struct device_config config;

    TAILQ_HEAD(, device_job) lanes[LANE_COUNT];
    size_t n_jobs[LANE_COUNT];
    TAILQ_HEAD(, device_call) calls, waiting_compiles;
    size_t n_calls, n_compiles;

    struct job_list finished;
    uv_async_t wake;
    uv_idle_t poller;
    atomic_bool polling; /* The loop is polling `finished`, so it need not be woken. */
    uint64_t poll_until_ns;
    uv_timer_t watch;
};

gpuc_status device_init(struct device *device, uv_loop_t *loop, struct backend *backend,
                        const struct device_config *config, struct error *err);

/* Call it after the backend has closed, since its threads may wake the loop until then. */
void device_deinit(struct device *device);

/* Each ends in one call of `done`, later. The loop stays alive until then. */
void device_submit(struct device *device, struct device_job *job);
void device_call(struct device *device, struct device_call *call);

/* Keeps the loop polling for a moment, since more is likely to happen soon. */
void device_stay_awake(struct device *device);

/* Has the backend's thread wake side by side with the loop, when bytes come on this socket. */
void device_wake_with(struct device *device, int fd);

/* The longest time that anything in flight has gone without progress. */
uint64_t device_oldest_ms(struct device *device);
