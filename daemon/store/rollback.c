#include "store/rollback.h"

#include <uv.h>

struct blocking_job {
    struct job job;
    uv_sem_t finished;
};

/* On the backend's thread. */
static void on_job_finished(struct job *job)
{
    uv_sem_post(&CONTAINER_OF(job, struct blocking_job, job)->finished);
}

static gpuc_status job_run_blocking(struct backend *be, const struct job *job, struct error *err)
{
    struct blocking_job blocking = { *job };

    blocking.job.lane = LANE_LONG;
    blocking.job.finished = on_job_finished;
    blocking.job.err = err;
    uv_sem_init(&blocking.finished, 0);
    be->ops->submit(be, &blocking.job);
    uv_sem_wait(&blocking.finished);
    uv_sem_destroy(&blocking.finished);
    return blocking.job.status;
}

gpuc_status store_roll_back(struct store *store, const struct catalog_entry *entry,
                            struct error *err)
{
    struct vector *vector = entry->vector;
    gpuc_status st = GPUC_OK;

    if (!entry->undo)
        return GPUC_OK;
    for (const struct catalog_undo *undo = entry->undo; st == GPUC_OK && undo; undo = undo->older) {
        const struct hold *copy = &undo->copy->hold;
        struct job job = undo_job(&undo->layout, hold_address(copy), vector_range(vector),
                                  hold_address(&vector->hold));

        if (vector_is_lost(vector) || allocation_is_lost(copy->block->allocation))
            store_tear(store, vector);
        else if (job.size_bytes)
            st = job_run_blocking(store->device->backend, &job, err);
    }
    if (st == GPUC_OK && !vector->torn)
        log_info("put back a write to '%s' of user %u, which had not committed", vector->name.text,
                 vector->name.uid);

    /* The copies' memory is about to be reused, so the catalog must not go on naming it. */
    return st == GPUC_OK ? store_restate(store, vector, err) : st;
}
