/*
 * A task carries one request through the engine, as a chain of steps. A step ends by failing, by
 * finishing, or by naming the next one through a task_* call, as in
 *
 *     return task_acquire(task, size_bytes, quota, &op->hold, fill_the_block);
 *
 * The next step runs once the call has succeeded. After any failure the task skips to its end,
 * where one destructor lets go of whatever it had got so far. Nothing interrupts a task, so all
 * that its device work touches stays alive. Loop thread.
 */
#pragma once

#include "engine/engine.h"

struct task;
typedef gpuc_status task_step(struct task *task);

struct task {
    /* Set by whoever starts it. */
    struct caller *caller;
    struct error *err;
    uint64_t *inline_left_bytes; /* What the reply can still carry. */
    bool overlaps; /* It may run beside the caller's others of its kind, on the same lane. */
    /* The last step is over. This may still fail the task, or answer ahead of its clean-up. */
    void (*concluded)(struct task *task);
    void (*done)(struct task *task);

    gpuc_status status;
    task_step *next;
    task_step *rescue; /* Runs in place of `next`, if the call being waited for finds no memory. */
    bool waiting, cancelled;
    size_t n_jobs_started;   /* Those that may have written something. */
    uint64_t first_lease_id; /* A failure takes back the leases from this one on. */
    TAILQ_ENTRY(task) link;

    /* The operation's own state. */
    void *op;
    void (*op_deinit)(struct task *task);
    void (*op_cancel)(struct task *task); /* Only for one that could wait for ever. */
    struct txn *txn;

    /* The bytes on their way in or out; see transfer.h. */
    struct slice slice;
    struct transfer {
        enum job_kind kind;
        uint64_t address, size_bytes;
        const void *data;
        task_step *then;
    } transfer;

    /* What it is waiting for. */
    struct claimant claimant;
    size_t n_jobs;
    struct device_job head; /* Most of a long copy, ahead of `job`. */
    union {
        struct heap_request heap;
        struct pool_request pool;
        struct bounce_request bounce;
        struct device_job job;
    };
};

static inline struct engine *task_engine(const struct task *task)
{
    return task->caller->engine;
}

static inline struct store *task_store(const struct task *task)
{
    return task->caller->engine->store;
}

/* Queue the first step. `done` is called later, exactly once, and may free the task. */
void task_start(struct task *task, task_step *first);
void task_run(struct task *task); /* For the engine's runner. */

/* The client has gone, or the daemon is stopping: end soon, if that would not happen anyway. */
void task_cancel(struct task *task);
gpuc_status task_refuse_cancelled(struct task *task);

/* Give the task a copy of `state`, to be freed at its end, after `deinit`. NULL: no memory. */
void *task_begin_op(struct task *task, const void *state, size_t size,
                    void (*deinit)(struct task *task));

gpuc_status task_then(struct task *task, task_step *next);

/* The same, but other tasks go first, and the loop looks at its sockets. */
gpuc_status task_yield(struct task *task, task_step *next);

/* Wait for one call of task_wake, from anywhere on the loop thread. */
gpuc_status task_suspend(struct task *task, task_step *next);
void task_wake(struct task *task, gpuc_status status);

/* Wait until the claims just made for `task->claimant` are granted. */
gpuc_status task_await_claims(struct task *task, task_step *next);

/* A new block, in `hold`. A size of 0 gets none. */
gpuc_status task_acquire(struct task *task, uint64_t size_bytes, struct quota *quota,
                         struct hold *hold, task_step *next);
gpuc_status task_acquire_whole(struct task *task, uint64_t size_bytes, struct quota *quota,
                               struct hold *hold, task_step *next);

/* Trade `task->slice` for one of this size. */
gpuc_status task_take_slice(struct task *task, uint64_t size_bytes, task_step *next);

gpuc_status task_submit(struct task *task, const struct job *job, task_step *next);

/* Copy or zero, on the lane that suits the size. A size of 0 needs no job. */
gpuc_status task_move(struct task *task, enum job_kind kind, uint64_t to, uint64_t from,
                      uint64_t size_bytes, task_step *next);
