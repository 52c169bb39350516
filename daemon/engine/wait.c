#include "engine/wait.h"

#include <inttypes.h>
#include <stdlib.h>

struct wait {
    struct task *task;
    struct name name;
    uint64_t version;
    wait_answer *answer;

    struct name_use *use;
    struct watcher watcher;
    bool watching;
    uv_timer_t *timer; /* Outlives the task, since libuv closes it later. */
    bool expired;
};

/* A commit, the timer and a cancellation all just make the task look again. */
static void wait_rouse(struct wait *op)
{
    if (!op->watching)
        return;
    op->watching = false;
    LIST_REMOVE(&op->watcher, link);
    task_wake(op->task, GPUC_OK);
}

static void on_commit(struct watcher *watcher)
{
    wait_rouse(CONTAINER_OF(watcher, struct wait, watcher));
}

static void on_timeout(uv_timer_t *timer)
{
    struct wait *op = timer->data;

    op->expired = true;
    wait_rouse(op);
}

static void wait_cancel(struct task *task)
{
    wait_rouse(task->op);
}

static gpuc_status wait_look(struct task *task)
{
    struct wait *op = task->op;
    const struct vector *vector = store_find(task_store(task), &op->name);
    gpuc_status st =
        vector ? access_check(&task->caller->who, &op->name, vector, ACCESS_READ, task->err)
               : GPUC_OK;
    if (st != GPUC_OK)
        return st;

    if (vector && vector->version > op->version)
        return op->answer(task, vector);
    if (op->expired)
        return error_set(task->err, GPUC_E_TIMEOUT,
                         "'%s' got no version later than %" PRIu64 " in time", op->name.spelling,
                         op->version);
    if (task->cancelled)
        return task_refuse_cancelled(task);

    op->watching = true;
    LIST_INSERT_HEAD(&op->use->watchers, &op->watcher, link);
    return task_suspend(task, wait_look);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer);
}

static void wait_deinit(struct task *task)
{
    struct wait *op = task->op;

    if (op->timer)
        uv_close((uv_handle_t *)op->timer, on_timer_closed);
    names_unref(&task_engine(task)->names, op->use);
}

static bool wait_start_timer(struct wait *op, uv_loop_t *loop, uint64_t timeout_ms)
{
    op->timer = malloc(sizeof *op->timer);
    if (!op->timer)
        return false;

    uv_timer_init(loop, op->timer);
    op->timer->data = op;
    /* libuv's clock drops the fraction of a millisecond, which would end the wait early. */
    uv_update_time(loop);
    uv_timer_start(op->timer, on_timeout, min_u64(timeout_ms, INT64_MAX) + 1, 0);
    return true;
}

gpuc_status wait_start(struct task *task, const struct name *name, struct maybe version,
                       struct maybe timeout_ms, wait_answer *answer)
{
    struct engine *engine = task_engine(task);
    const struct vector *now = store_find(engine->store, name);
    struct wait first = {
        .task = task,
        .name = *name,
        .version = maybe_or(version, now ? now->version : 0),
        .answer = answer,
        .watcher.notify = on_commit,
    };
    struct wait *op = task_begin_op(task, &first, sizeof first, wait_deinit);

    if (!op || !(op->use = names_ref(&engine->names, name)) ||
        (timeout_ms.given && !wait_start_timer(op, engine->device->loop, timeout_ms.value)))
        return error_no_memory(task->err);
    task->op_cancel = wait_cancel;
    return task_then(task, wait_look);
}
