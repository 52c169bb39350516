#include "engine/task.h"

#include <assert.h>
#include <malloc.h>

/* After running tasks for this long, the loop looks at its sockets before it runs any more. */
enum { TURN_NS = 500000 };

/* libuv does not block while an idle handle is active, and that is all this one is for. */
static void on_backlog(uv_idle_t *backlog)
{
    (void)backlog;
}

static void on_before_poll(uv_prepare_t *before_poll)
{
    struct runner *runner = CONTAINER_OF(before_poll, struct runner, before_poll);
    uint64_t end_ns = clock_now_ns() + TURN_NS;
    struct task *task;

    while ((task = TAILQ_FIRST(&runner->ready)) && clock_now_ns() < end_ns) {
        TAILQ_REMOVE(&runner->ready, task, ready_link);
        if (!fiber_resume(task->fiber))
            continue;

        TAILQ_REMOVE(&runner->all, task, all_link);
        fiber_free(&runner->fibers, task->fiber);
        if (--runner->n_tasks == 0)
            uv_unref((uv_handle_t *)before_poll);
        task->done(task);
    }
    if (TAILQ_EMPTY(&runner->ready))
        uv_idle_stop(&runner->backlog);
    else
        uv_idle_start(&runner->backlog, on_backlog);
}

void runner_init(struct runner *runner, uv_loop_t *loop)
{
    struct timespec now;

    /*
     * Ids start at the time in microseconds. A task takes longer than one, so an id that someone
     * has kept from an earlier daemon names no task of this one.
     */
    clock_gettime(CLOCK_REALTIME, &now);
    *runner = (struct runner){
        .last_id = (uint64_t)now.tv_sec * 1000000 + (uint64_t)now.tv_nsec / 1000,
    };
    TAILQ_INIT(&runner->all);
    TAILQ_INIT(&runner->ready);
    uv_idle_init(loop, &runner->backlog);
    uv_prepare_init(loop, &runner->before_poll);
    uv_prepare_start(&runner->before_poll, on_before_poll);
    uv_unref((uv_handle_t *)&runner->before_poll);
}

void runner_deinit(struct runner *runner)
{
    assert(runner->n_tasks == 0);
    fiber_pool_deinit(&runner->fibers);
    uv_close((uv_handle_t *)&runner->before_poll, NULL);
    uv_close((uv_handle_t *)&runner->backlog, NULL);
}

bool runner_has_only_unwanted_tasks(const struct runner *runner)
{
    const struct task *task;

    TAILQ_FOREACH(task, &runner->all, all_link)
        if (!task_should_end(task))
            return false;
    return runner->n_tasks != 0;
}

static void task_main(void *argument)
{
    struct task *task = argument;

    task->run(task);
}

static void on_claims_granted(struct claimant *claimant)
{
    task_wake(CONTAINER_OF(claimant, struct task, claimant));
}

bool task_start(struct task *task, struct runner *runner)
{
    task->fiber = fiber_new(&runner->fibers, task_main, task);
    if (!task->fiber)
        return false;

    task->runner = runner;
    task->id = ++runner->last_id;
    TAILQ_INSERT_TAIL(&runner->all, task, all_link);
    task->claimant.granted = on_claims_granted;
    if (runner->n_tasks++ == 0)
        uv_ref((uv_handle_t *)&runner->before_poll);
    TAILQ_INSERT_TAIL(&runner->ready, task, ready_link);
    return true;
}

void task_sleep(struct task *task, enum task_state state)
{
    task->asleep = true;
    task->state = state;
    fiber_suspend(task->fiber);
    task->state = TASK_RUNNING;
}

void task_wake(struct task *task)
{
    if (task->asleep)
        TAILQ_INSERT_TAIL(&task->runner->ready, task, ready_link);
    task->asleep = false;
}

void task_yield(struct task *task)
{
    TAILQ_INSERT_TAIL(&task->runner->ready, task, ready_link);
    fiber_suspend(task->fiber);
}

void task_free(struct task *task, void *memory)
{
    enum { STEP_BYTES = 8 << 20 };

    for (size_t size = malloc_usable_size(memory); size > STEP_BYTES; size -= STEP_BYTES) {
        void *shorter = realloc(memory, size - STEP_BYTES);

        memory = shorter ? shorter : memory;
        task_yield(task);
    }
    free(memory);
}

void task_interrupt(struct task *task, enum task_interruption reason)
{
    if (reason > task->interruption)
        task->interruption = reason;
    task_wake(task);
}

bool task_should_end(const struct task *task)
{
    if (task->interruption == TASK_STOPPING)
        return !task->writes;
    return task->interruption == TASK_CANCELLED && !task->writing_in_place;
}

gpuc_status task_refuse_cancelled(struct task *task)
{
    if (task->interruption == TASK_STOPPING)
        return error_set(task->err, GPUC_E_UNAVAILABLE, "the daemon is stopping");
    return error_set(task->err, GPUC_E_CANCELLED, "the request was cancelled, and changed nothing");
}
