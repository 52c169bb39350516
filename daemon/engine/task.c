#include "engine/task.h"

#include <stdlib.h>

#include "engine/lease.h"
#include "engine/txn.h"

enum {
    EXPRESS_BYTES = 256 << 10,   /* About ten microseconds on the link. */
    LONG_COPY_BYTES = 256 << 20, /* The threads may be asleep before it ends. */
    TAIL_BYTES = 32 << 20,       /* Longer on the link than they take to wake. */
};

void task_wake(struct task *task, gpuc_status status)
{
    task->status = status;
    TAILQ_INSERT_TAIL(&task_engine(task)->ready, task, link);
}

static void on_granted(struct claimant *claimant)
{
    struct task *task = CONTAINER_OF(claimant, struct task, claimant);

    task_engine(task)->n_queued--;
    task_wake(task, GPUC_OK);
}

void task_start(struct task *task, task_step *first)
{
    task->next = first;
    task->first_lease_id = task->caller->last_lease_id + 1;
    task->claimant.granted = on_granted;
    if (task_engine(task)->n_tasks++ == 0)
        uv_ref((uv_handle_t *)&task_engine(task)->runner);
    task_wake(task, GPUC_OK);
}

static void task_finish(struct task *task)
{
    task->concluded(task);
    if (task->op_deinit)
        task->op_deinit(task);
    txn_free(task->txn);
    free(task->op);
    task->op_cancel = NULL;
    bounce_give(&task_store(task)->bounce, &task->slice);
    if (task->status != GPUC_OK)
        leases_end_from(task->caller, task->first_lease_id);
    if (--task_engine(task)->n_tasks == 0)
        uv_unref((uv_handle_t *)&task_engine(task)->runner);
    task->done(task);
}

void task_run(struct task *task)
{
    if (task->rescue && (task->status == GPUC_E_NO_MEMORY || task->status == GPUC_E_QUOTA)) {
        task->status = GPUC_OK;
        task->next = task->rescue;
    }
    task->rescue = NULL;
    task->waiting = false;

    while (task->status == GPUC_OK && task->next) {
        task_step *step = task->next;

        task->next = NULL;
        gpuc_status st = step(task);
        if (task->waiting)
            return;
        task->status = st;
    }
    task_finish(task);
}

void task_cancel(struct task *task)
{
    task->cancelled = true;
    if (task->op_cancel)
        task->op_cancel(task);
}

gpuc_status task_refuse_cancelled(struct task *task)
{
    return error_set(task->err, GPUC_E_UNAVAILABLE,
                     "the daemon is stopping, or the connection has closed");
}

void *task_begin_op(struct task *task, const void *state, size_t size,
                    void (*deinit)(struct task *task))
{
    task->op = malloc(size);
    if (!task->op)
        return NULL;
    task->op_deinit = deinit;
    return memcpy(task->op, state, size);
}

gpuc_status task_then(struct task *task, task_step *next)
{
    task->next = next;
    return GPUC_OK;
}

gpuc_status task_suspend(struct task *task, task_step *next)
{
    task->waiting = true;
    return task_then(task, next);
}

gpuc_status task_yield(struct task *task, task_step *next)
{
    task_wake(task, GPUC_OK);
    return task_suspend(task, next);
}

gpuc_status task_await_claims(struct task *task, task_step *next)
{
    if (!task->claimant.n_waiting)
        return task_then(task, next);
    task_engine(task)->n_queued++;
    return task_suspend(task, next);
}

static void on_acquired(struct heap_request *request, gpuc_status status)
{
    task_wake(CONTAINER_OF(request, struct task, heap), status);
}

static gpuc_status task_ask_heap(struct task *task, struct heap_request request, task_step *next)
{
    task->heap = request;
    task->heap.err = task->err;
    task->heap.done = on_acquired;
    heap_acquire(&task_store(task)->heap, &task->heap);
    return task_suspend(task, next);
}

gpuc_status task_acquire(struct task *task, uint64_t size_bytes, struct quota *quota,
                         struct hold *hold, task_step *next)
{
    return task_ask_heap(task, (struct heap_request){ size_bytes, false, quota, hold }, next);
}

gpuc_status task_acquire_whole(struct task *task, uint64_t size_bytes, struct quota *quota,
                               struct hold *hold, task_step *next)
{
    return task_ask_heap(task, (struct heap_request){ size_bytes, true, quota, hold }, next);
}

static void on_slice(struct bounce_request *request, gpuc_status status)
{
    task_wake(CONTAINER_OF(request, struct task, bounce), status);
}

gpuc_status task_take_slice(struct task *task, uint64_t size_bytes, task_step *next)
{
    struct bounce *bounce = &task_store(task)->bounce;

    bounce_give(bounce, &task->slice);
    task->bounce = (struct bounce_request){ size_bytes, &task->slice, task->err, on_slice };
    bounce_take(bounce, &task->bounce);
    return task_suspend(task, next);
}

static void task_retire_job(struct task *task, const struct job *job)
{
    task->n_jobs_started += job->started || job->status == GPUC_OK;
    if (job->status != GPUC_OK)
        task->status = job->status;
    if (--task->n_jobs == 0)
        task_wake(task, task->status);
}

static void on_job_done(struct device_job *job)
{
    task_retire_job(CONTAINER_OF(job, struct task, job), &job->job);
}

static void on_head_done(struct device_job *head)
{
    task_retire_job(CONTAINER_OF(head, struct task, head), &head->job);
}

static void task_send_job(struct task *task, struct device_job *job)
{
    job->job.err = task->err;
    task->n_jobs++;
    device_submit(task_engine(task)->device, job);
}

gpuc_status task_submit(struct task *task, const struct job *job, task_step *next)
{
    task->job = (struct device_job){ .job = *job, .done = on_job_done };
    task_send_job(task, &task->job);
    return task_suspend(task, next);
}

/* Leaves only a tail in `job`. The end of the head wakes the threads while that is on the link. */
static void task_send_head(struct task *task, struct job *job)
{
    uint64_t head_bytes = job->size_bytes - TAIL_BYTES;

    task->head = (struct device_job){ .job = *job, .done = on_head_done };
    task->head.job.size_bytes = head_bytes;
    task_send_job(task, &task->head);
    job->to += head_bytes;
    job->from += head_bytes;
    job->size_bytes = TAIL_BYTES;
}

static enum lane lane_for(const struct task *task, enum job_kind kind, uint64_t size_bytes)
{
    if (size_bytes <= EXPRESS_BYTES && !task->overlaps)
        return LANE_EXPRESS;
    return kind == JOB_UPLOAD ? LANE_UPLOAD : kind == JOB_READBACK ? LANE_READBACK : LANE_COMPUTE;
}

gpuc_status task_move(struct task *task, enum job_kind kind, uint64_t to, uint64_t from,
                      uint64_t size_bytes, task_step *next)
{
    struct job job = {
        .kind = kind,
        .lane = lane_for(task, kind, size_bytes),
        .to = to,
        .from = from,
        .size_bytes = size_bytes,
    };

    if (size_bytes >= LONG_COPY_BYTES && job.lane != LANE_COMPUTE)
        task_send_head(task, &job);
    return size_bytes ? task_submit(task, &job, next) : task_then(task, next);
}
