#include "engine/engine.h"

#include <assert.h>

#include "engine/task.h"

/* A long batch must not keep the loop from its sockets. */
enum { TURN_NS = 500000 };

static void on_backlog(uv_idle_t *backlog)
{
    (void)backlog;
}

static void on_runner(uv_prepare_t *runner)
{
    struct engine *engine = CONTAINER_OF(runner, struct engine, runner);
    struct task *task;
    uint64_t end_ns = clock_now_ns() + TURN_NS;

    while ((task = TAILQ_FIRST(&engine->ready)) && clock_now_ns() < end_ns) {
        TAILQ_REMOVE(&engine->ready, task, link);
        task_run(task);
    }
    if (TAILQ_EMPTY(&engine->ready))
        uv_idle_stop(&engine->backlog);
    else
        uv_idle_start(&engine->backlog, on_backlog);
}

void engine_init(struct engine *engine, struct store *store, const struct options *options)
{
    struct device *device = store->device;

    *engine = (struct engine){
        .store = store,
        .device = device,
        .work_limit = options->work_limit ? options->work_limit : device->backend->work_limit,
        .map_gid = options->map_gid,
    };
    TAILQ_INIT(&engine->ready);
    uv_idle_init(device->loop, &engine->backlog);
    uv_prepare_init(device->loop, &engine->runner);
    uv_prepare_start(&engine->runner, on_runner);
    uv_unref((uv_handle_t *)&engine->runner);
}

void engine_deinit(struct engine *engine)
{
    assert(engine->n_tasks == 0);
    program_cache_deinit(&engine->programs);
    uv_close((uv_handle_t *)&engine->runner, NULL);
    uv_close((uv_handle_t *)&engine->backlog, NULL);
}
