#include "engine/wait.h"

#include <inttypes.h>
#include <stdlib.h>

struct waiter {
    struct task *task;
    struct watch watch;
    uv_timer_t *timer; /* On the heap, because libuv finishes closing a handle later. */
    bool is_over;      /* A commit has been what it waits for. */
};

static void on_timeout(uv_timer_t *timer)
{
    task_wake(timer->data);
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer);
}

/* Start the watch, which the caller has filled in, and the timeout. */
static gpuc_status waiter_start(struct waiter *waiter, struct maybe timeout_ms)
{
    struct task *task = waiter->task;
    uv_loop_t *loop = task_engine(task)->device->loop;

    watch_start(&task_store(task)->changes, &waiter->watch);
    if (!timeout_ms.given)
        return GPUC_OK;
    if (!(waiter->timer = malloc(sizeof *waiter->timer)))
        return error_no_memory(task->err);

    uv_timer_init(loop, waiter->timer);
    waiter->timer->data = task;
    /* libuv's clock drops the fraction of a millisecond, which would end the wait early. */
    uv_update_time(loop);
    uv_timer_start(waiter->timer, on_timeout, min_u64(timeout_ms.value, INT64_MAX) + 1, 0);
    return GPUC_OK;
}

static void waiter_stop(struct waiter *waiter)
{
    watch_stop(&task_store(waiter->task)->changes, &waiter->watch);
    if (waiter->timer)
        uv_close((uv_handle_t *)waiter->timer, on_timer_closed);
}

/* Waits for a commit, the timer or a cancellation. The caller gives GPUC_E_TIMEOUT its message. */
static gpuc_status waiter_sleep(struct waiter *waiter)
{
    if (waiter->timer && !uv_is_active((const uv_handle_t *)waiter->timer))
        return GPUC_E_TIMEOUT;
    if (task_should_end(waiter->task))
        return task_refuse_cancelled(waiter->task);
    task_sleep(waiter->task, TASK_WATCHING);
    return GPUC_OK;
}

/* One name */

static bool on_name_changed(struct watch *watch, struct vector *before, struct vector *after)
{
    struct waiter *waiter = CONTAINER_OF(watch, struct waiter, watch);

    (void)before;
    waiter->is_over |= !after; /* The name may have a new vector by the time that the task runs. */
    task_wake(waiter->task);
    return true;
}

static struct waiter name_waiter(struct task *task, const struct name *name)
{
    return (struct waiter){ task,
                            { name->uid, name->text, strlen(name->text) + 1, on_name_changed } };
}

gpuc_status wait_for_version(struct task *task, const struct params *params, struct vector **vector)
{
    const struct name *name = &params->name;
    struct waiter waiter = name_waiter(task, name);

    *vector = store_find(task_store(task), name);

    uint64_t version = maybe_or(params->version, *vector ? (*vector)->version : 0);
    gpuc_status st = waiter_start(&waiter, params->timeout_ms);
    for (; st == GPUC_OK; st = waiter_sleep(&waiter)) {
        if (!(*vector = store_find(task_store(task), name)))
            continue;
        st = access_check(&task->caller->who, name, *vector, ACCESS_READ, task->err);
        if (st != GPUC_OK || (*vector)->version > version)
            break;
    }
    waiter_stop(&waiter);
    if (st == GPUC_E_TIMEOUT)
        error_set(task->err, st, "'%s' got no version later than %" PRIu64 " in time",
                  name->spelling, version);
    return st;
}

gpuc_status wait_for_removal(struct task *task, const struct params *params)
{
    const struct credentials *who = &task->caller->who;
    const struct name *name = &params->name;
    struct waiter waiter = name_waiter(task, name);

    gpuc_status st = waiter_start(&waiter, params->timeout_ms);
    for (; st == GPUC_OK && !waiter.is_over; st = waiter_sleep(&waiter)) {
        const struct vector *vector = store_find(task_store(task), name);

        if (!vector)
            break;
        if (!access_may_see(who, vector)) {
            st = access_check(who, name, vector, ACCESS_READ, task->err);
            break;
        }
    }
    waiter_stop(&waiter);
    if (st == GPUC_E_TIMEOUT)
        error_set(task->err, st, "'%s' did not go in time", name->spelling);
    return st;
}

/* A prefix */

static bool on_prefix_changed(struct watch *watch, struct vector *before, struct vector *after)
{
    struct waiter *waiter = CONTAINER_OF(watch, struct waiter, watch);

    waiter->is_over = access_may_see_change(&waiter->task->caller->who, watch->uid,
                                            vector_sharing(before), vector_sharing(after));
    if (waiter->is_over)
        task_wake(waiter->task);
    return !waiter->is_over;
}

gpuc_status wait_for_change(struct task *task, const struct params *params)
{
    const struct changes *changes = &task_store(task)->changes;
    const struct name *prefix = &params->prefix.name;
    struct waiter waiter = {
        task,
        { prefix->uid, prefix->text, strlen(prefix->text), on_prefix_changed },
        .is_over = changes_since(changes, &task->caller->who, prefix,
                                 maybe_or(params->version, changes->last_stamp)),
    };

    gpuc_status st = waiter_start(&waiter, params->timeout_ms);
    while (st == GPUC_OK && !waiter.is_over)
        st = waiter_sleep(&waiter);
    waiter_stop(&waiter);
    if (st == GPUC_E_TIMEOUT)
        error_set(task->err, st, "nothing that starts with '%s' changed in time", prefix->spelling);
    return st;
}
