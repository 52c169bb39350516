/*
 * The threads that wait for the disk. They are not libuv's, whose four must stay free for memory
 * and the compiler, and a slow disk is no stalled device. Loop thread.
 */
#pragma once

#include <bsd/sys/queue.h>
#include <stdbool.h>
#include <uv.h>

#include "wire/error.h"

enum { DISK_WORKERS = 16 };

struct disk_call {
    void (*run)(struct disk_call *call);  /* On a worker. */
    void (*done)(struct disk_call *call); /* Afterwards, on the loop. */
    STAILQ_ENTRY(disk_call) link;
};

struct disk_workers {
    uv_thread_t threads[DISK_WORKERS];
    size_t n_threads;
    uv_async_t wake;

    uv_mutex_t mutex; /* It guards the rest. */
    uv_cond_t has_work;
    STAILQ_HEAD(disk_call_list, disk_call) waiting, finished;
    bool is_closing;
};

gpuc_status disk_workers_init(struct disk_workers *workers, uv_loop_t *loop, struct error *err);
void disk_workers_deinit(struct disk_workers *workers); /* With no call left. */

/* This does not keep the loop alive. The task that waits for the call does. */
void disk_workers_submit(struct disk_workers *workers, struct disk_call *call);
