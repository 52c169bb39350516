#include "engine/merge.h"

#include "engine/await.h"
#include "ir/cost.h"
#include "ir/merging.h"

/* A job that another task may take along. It lives on the stack of its own task. */
struct offer {
    struct job job;
    struct task *task;
    bool done;
};

static uint64_t matrix_address(const struct job *job, const struct ir_step *product)
{
    return job->buffers[product->inputs[0].buffer] + product->inputs[0].offset;
}

/* Each task has a lock on what it reads, so matrices at one address are one version. */
static bool jobs_can_merge(const struct job *a, const struct job *b)
{
    if (a->first_step != b->first_step || a->end_step != b->end_step)
        return false;

    for (size_t i = a->first_step; i < a->end_step; i++) {
        const struct ir_step *own = &a->stage->steps[i], *other = &b->stage->steps[i];

        if (!ir_steps_alike(own, other) ||
            (own->kind == IR_STEP_PRODUCT && matrix_address(a, own) != matrix_address(b, other)))
            return false;
    }
    return true;
}

/* Only products are shared. The other steps, for all who join, must not make a long job. */
static uint64_t most_to_join(const struct backend *be, const struct job *job)
{
    uint64_t own_cost = 1, n_vectors = 1;

    for (size_t i = job->first_step; i < job->end_step; i++) {
        const struct ir_step *step = &job->stage->steps[i];

        if (step->kind == IR_STEP_PRODUCT)
            n_vectors = max_u64(n_vectors, step->product.n_vectors);
        else
            own_cost += ir_steps_cost(step, 1);
    }
    return min_u64(be->short_cost / own_cost, IR_MAX_MERGED / n_vectors - 1);
}

/* Links the waiting jobs that can merge behind the turn's own, oldest first. */
static void take_along(struct engine *engine, struct turn *turn)
{
    struct job *job = &turn->offer->job, **end = &job->merged;
    uint64_t room = most_to_join(engine->device->backend, job);
    struct turn *other = scheduler_first_waiting(&engine->scheduler, turn->lane), *next;

    for (; other && room; other = next) {
        next = TAILQ_NEXT(other, link);
        if (!other->offer || task_should_end(other->task) ||
            !jobs_can_merge(job, &other->offer->job))
            continue;

        scheduler_take_along(&engine->scheduler, other);
        *end = &other->offer->job;
        end = &other->offer->job.merged;
        room--;
    }
}

static gpuc_status lead(struct task *task, struct turn *turn, struct job *job)
{
    gpuc_status st = await_job(task, job);

    /* The next turn's task runs ahead of those woken here, so the device waits for no replies. */
    turn_end(turn);
    task_engine(task)->n_merged_jobs++;
    for (struct job *other = job->merged; other; other = other->merged) {
        struct offer *offer = CONTAINER_OF(other, struct offer, job);

        if (st != GPUC_OK)
            *offer->task->err = *task->err;
        other->status = st;
        offer->done = true;
        task_wake(offer->task);
    }
    return st;
}

/* Waits, even if the task should end, since the device is using its memory. */
static gpuc_status follow(struct task *task, struct offer *offer)
{
    while (!offer->done) {
        if (task_should_end(task))
            offer->job.abandoned = true;
        task_sleep(task, TASK_RUNNING);
    }
    return offer->job.abandoned ? task_refuse_cancelled(task) : offer->job.status;
}

gpuc_status await_mergeable_job(struct task *task, struct turn *turn, const struct job *job)
{
    struct offer offer = { *job, task };

    turn->offer = &offer;

    gpuc_status st = await_turn(task, job->lane, turn);
    if (turn->granted && st == GPUC_OK)
        take_along(task_engine(task), turn);
    turn->offer = NULL;

    if (turn->taken_along || offer.job.merged) {
        task_engine(task)->n_merged_requests += !task->has_merged;
        task->has_merged = true;
    }
    if (turn->taken_along)
        return follow(task, &offer);
    if (offer.job.merged)
        return lead(task, turn, &offer.job);
    return st == GPUC_OK ? await_stage_job(task, job, turn) : st;
}
