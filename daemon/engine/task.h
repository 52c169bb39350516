/*
 * A task runs one request, as ordinary code that blocks. It has a fiber, so while it sleeps the
 * loop goes on with its sockets and with other tasks. There is one way to wait:
 *
 *     while (!what_it_needs)
 *         task_sleep(task, state);
 *
 * and whoever supplies that calls task_wake. await.h has this ready-made for locks, memory and the
 * device. Every await_, handle_ and change_ function may sleep, and any other that may says "Waits"
 * in its comment. Between two sleeps nothing else runs, so there are no mutexes; across one,
 * whatever the task holds no lock or reference on may have changed. Nothing ends a task from
 * outside, so all that its device work touches stays alive. Loop thread.
 */
#pragma once

#include <uv.h>

#include "backend/fiber.h"
#include "store/base/lock.h"
#include "store/memory/bounce.h"

/* What a task is sleeping for. `ps` shows it. */
enum task_state {
    TASK_RUNNING, /* Also while the device works for it. */
    TASK_QUEUED,  /* For a turn on the device. */
    TASK_AWAITING_LOCK,
    TASK_AWAITING_MEMORY,
    TASK_AWAITING_LOOKUP, /* Of a user or a group, in the system's directory. */
    TASK_AWAITING_DISK,
    TASK_COMPILING,
    TASK_WATCHING, /* It is a `wait`. */
};

/* Why a task should end early. A later reason overrides an earlier one. */
enum task_interruption {
    TASK_UNINTERRUPTED,
    TASK_STOPPING, /* The daemon is stopping. A write goes on, since its client cannot repeat it. */
    TASK_CANCELLED, /* Someone has asked, or the client has gone. */
};

struct device_time {
    uint64_t running_ns, queued_ns;
};

static inline void device_time_add(struct device_time *sum, struct device_time more)
{
    sum->running_ns += more.running_ns;
    sum->queued_ns += more.queued_ns;
}

/* Runs the tasks that are ready, each time that the loop is about to poll its sockets. */
struct runner {
    struct fiber_pool fibers;
    TAILQ_HEAD(, task) all, ready; /* Oldest first. */
    size_t n_tasks;
    uint64_t last_id;
    uv_prepare_t before_poll; /* It also keeps the loop alive while there is any task. */
    uv_idle_t backlog;        /* Keeps the loop from blocking while ready tasks are left over. */
};

struct task {
    /* Set by whoever starts it. */
    void (*run)(struct task *task);  /* On the task's fiber. */
    void (*done)(struct task *task); /* Afterwards, on the loop's stack. It may free the task. */
    struct caller *caller;
    struct error *err;
    uint64_t inline_left_bytes; /* How many more bytes of elements the reply can carry. */
    bool overlaps; /* The connection's next request may start before this one has ended. */

    uint64_t id;
    enum task_state state;
    enum task_interruption interruption;
    bool writes;           /* It means to change a name. */
    bool writing_in_place; /* It has begun to overwrite, and so must run to its commit. */
    bool has_merged;       /* One of its jobs has run with others, and `stats` has counted it. */
    struct device_time time;

    struct attempt *attempt;
    size_t n_jobs_started;    /* Device jobs that may have written something. */
    struct claimant claimant; /* For every lock that the task claims. */
    struct slice slice;       /* What await_slice gave it last. */

    struct runner *runner;
    struct fiber *fiber;
    bool asleep;
    TAILQ_ENTRY(task) all_link, ready_link;
};

void runner_init(struct runner *runner, uv_loop_t *loop);
void runner_deinit(struct runner *runner); /* With no task left. */

/* Whether there are tasks, and each of them should end. */
bool runner_has_only_unwanted_tasks(const struct runner *runner);

/* Queue a task, which begins later. False if memory runs out, and then it never does. */
bool task_start(struct task *task, struct runner *runner);

/* Waits for a task_wake. That may come for any reason, so call this in a loop. */
void task_sleep(struct task *task, enum task_state state);
void task_wake(struct task *task); /* Does nothing unless the task is asleep. */

/* Waits while the other ready tasks run, and the loop looks at its sockets if it is time to. */
void task_yield(struct task *task);

/* For a long loop of short rounds, counted from 0: waits as task_yield does, once in 1,024. */
static inline void task_pace(struct task *task, size_t round)
{
    if (round % 1024 == 1023)
        task_yield(task);
}

/*
 * Waits. Frees memory from malloc, a little at a time if it is large, since unmapping it is slow.
 */
void task_free(struct task *task, void *memory);

/* Wake the task to look at task_should_end. Work that is nearly done may still finish. */
void task_interrupt(struct task *task, enum task_interruption reason);

/* Whatever could wait or run for long asks this, and then fails with task_refuse_cancelled. */
bool task_should_end(const struct task *task);
gpuc_status task_refuse_cancelled(struct task *task);
