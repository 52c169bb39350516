#include "store/disk/workers.h"

static void disk_worker_main(void *argument)
{
    struct disk_workers *workers = argument;

    uv_mutex_lock(&workers->mutex);
    while (!workers->is_closing) {
        struct disk_call *call = STAILQ_FIRST(&workers->waiting);
        if (!call) {
            uv_cond_wait(&workers->has_work, &workers->mutex);
            continue;
        }

        STAILQ_REMOVE_HEAD(&workers->waiting, link);
        uv_mutex_unlock(&workers->mutex);
        call->run(call);
        uv_mutex_lock(&workers->mutex);
        STAILQ_INSERT_TAIL(&workers->finished, call, link);
        uv_async_send(&workers->wake);
    }
    uv_mutex_unlock(&workers->mutex);
}

static void on_calls_finished(uv_async_t *wake)
{
    struct disk_workers *workers = CONTAINER_OF(wake, struct disk_workers, wake);
    struct disk_call_list finished = STAILQ_HEAD_INITIALIZER(finished);
    struct disk_call *call, *next;

    uv_mutex_lock(&workers->mutex);
    STAILQ_CONCAT(&finished, &workers->finished);
    uv_mutex_unlock(&workers->mutex);
    STAILQ_FOREACH_SAFE(call, &finished, link, next)
    call->done(call);
}

gpuc_status disk_workers_init(struct disk_workers *workers, uv_loop_t *loop, struct error *err)
{
    *workers = (struct disk_workers){ 0 };
    STAILQ_INIT(&workers->waiting);
    STAILQ_INIT(&workers->finished);
    uv_mutex_init(&workers->mutex);
    uv_cond_init(&workers->has_work);
    uv_async_init(loop, &workers->wake, on_calls_finished);
    uv_unref((uv_handle_t *)&workers->wake);

    for (; workers->n_threads < DISK_WORKERS; workers->n_threads++) {
        int result =
            uv_thread_create(&workers->threads[workers->n_threads], disk_worker_main, workers);
        if (result < 0) {
            disk_workers_deinit(workers);
            return error_set(err, GPUC_E_NO_MEMORY, "cannot start a thread for the disk: %s",
                             uv_strerror(result));
        }
    }
    return GPUC_OK;
}

void disk_workers_deinit(struct disk_workers *workers)
{
    uv_mutex_lock(&workers->mutex);
    workers->is_closing = true;
    uv_cond_broadcast(&workers->has_work);
    uv_mutex_unlock(&workers->mutex);
    while (workers->n_threads)
        uv_thread_join(&workers->threads[--workers->n_threads]);
    uv_cond_destroy(&workers->has_work);
    uv_mutex_destroy(&workers->mutex);
    uv_close((uv_handle_t *)&workers->wake, NULL);
}

void disk_workers_submit(struct disk_workers *workers, struct disk_call *call)
{
    uv_mutex_lock(&workers->mutex);
    STAILQ_INSERT_TAIL(&workers->waiting, call, link);
    uv_cond_signal(&workers->has_work);
    uv_mutex_unlock(&workers->mutex);
}
