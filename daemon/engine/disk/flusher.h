/*
 * Decides when a checkpoint is made: a moment after a commit to a durable vector, at once for a
 * `sync` or a stop, and ever less often while the disk fails. Like the reaper it acts as a client
 * of its own, with a task that exists only while there is such work. Loop thread.
 */
#pragma once

#include "engine/disk/checkpoint.h"
#include "engine/disk/tier.h"

struct flusher {
    struct disk_tier tier;
    struct caller caller;
    struct user user;
    struct quota quota; /* It pays for the old versions that a checkpoint keeps, with no limit. */
    uint64_t limits[RESOURCE_COUNT];

    struct task task;
    struct error err;
    struct checkpoint checkpoint;
    bool is_running;
    uv_timer_t timer; /* It starts the task. */
    uint64_t delay_ms;

    uint64_t n_runs, n_checkpoints;
    uint64_t n_saved_notes;    /* The disk has so many of the backlog's changes. */
    uint64_t failed_run;       /* The number of the latest run that failed. */
    unsigned n_failures;       /* In a row. */
    struct error failure;      /* The latest of those. */
    struct line_waiters syncs; /* They are woken at the end of each checkpoint. */

    bool is_stopping;
    uv_timer_t stop_timer;
    uint64_t n_runs_at_stop; /* UINT64_MAX until then. */
    uint64_t n_calls_seen, n_idle_checks;
};

/* It sets up the disk's tier too, but does nothing until it is enabled. */
void flusher_init(struct flusher *flusher, struct engine *engine, const struct options *options);
void flusher_deinit(struct flusher *flusher); /* Once the loop has ended. */

/* If the store has a state folder, start the disk's threads, and see to the backlog from now on. */
gpuc_status flusher_enable(struct flusher *flusher, struct error *err);

/* Write all that is left, and all that is still committed. The loop stays alive until then. */
void flusher_stop(struct flusher *flusher);

/* Whether a checkpoint is under way, or will be. */
bool flusher_is_busy(const struct flusher *flusher);

/* The age of the oldest commit that the disk lacks, or 0. */
uint64_t flusher_lag_ms(const struct flusher *flusher);

/* Until the disk has every commit so far, or a checkpoint that began after this call has failed. */
gpuc_status await_sync(struct task *task);
