#include "engine/eval/eval.h"

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/merge.h"
#include "ir/cost.h"

/* What a kernel's use of the caller's pinned memory adds to its cost, for the choice of a lane. */
enum { PINNED_COST_PER_BYTE = 4 };

static struct backend *eval_backend(const struct eval *eval)
{
    return task_engine(eval->task)->device->backend;
}

static void kernels_release(struct eval *eval)
{
    struct backend *be = eval_backend(eval);

    if (eval->kernels)
        be->ops->release_kernels(be, eval->kernels);
    eval->kernels = NULL;
}

/* Give up all that another request could want, but keep the plan. */
static void eval_let_go(struct eval *eval)
{
    struct task *task = eval->task;

    /* An atomic batch may have handles on drafts, whose memory goes when it is unlocked. */
    leases_end_from(task->caller, task->attempt->first_lease_id);
    workspace_deinit(&eval->space);
    bounce_give(&task_store(task)->bounce, &task->slice);
    attempt_release_memory(task);
    attempt_leave_line(task);
    txn_unlock(eval->scope.txn);
}

/*
 * Waits, unless the backend has the stage's kernels in memory. A compile is slow, so the eval lets
 * go of everything meanwhile, and then starts over. It holds on only if that would repeat long
 * work, or if it has started over for this stage before, as when the kernels do not all fit in the
 * cache.
 */
static gpuc_status kernels_acquire(struct eval *eval, const struct ir_stage *stage)
{
    struct task *task = eval->task;
    struct backend *be = eval_backend(eval);
    struct kernels *found;

    kernels_release(eval);
    if (be->ops->find_kernels(be, stage, &found)) {
        eval->kernels = found;
        return GPUC_OK;
    }

    bool starts_over = eval->cost <= be->short_cost &&
                       eval->scope.txn->n_stages > task->attempt->n_stages_compiled;
    task->attempt->n_stages_compiled =
        max_u64(task->attempt->n_stages_compiled, eval->scope.txn->n_stages);
    if (starts_over)
        eval_let_go(eval);

    gpuc_status st = await_compile_steps(task, stage);
    if (st != GPUC_OK)
        return st;
    return starts_over ? attempt_start_over(task) : await_compile(task, stage, &eval->kernels);
}

/* Where the job that begins at step `first` ends. Long work is cut up, to let others in. */
static size_t job_end_step(const struct backend *be, const struct ir_stage *stage, size_t first)
{
    size_t end = first;

    if (stage->cost <= be->short_cost)
        return stage->n_steps;
    for (uint64_t cost = 0; end < stage->n_steps && cost < be->short_cost; end++)
        cost += ir_steps_cost(&stage->steps[end], 1);
    return end;
}

/* Waits. Has the transaction keep what the stage's writes in place are about to overwrite. */
static gpuc_status stage_keep_old_bytes(struct eval *eval)
{
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < eval->stage->n_overwrites; i++) {
        const struct plan_overwrite *planned = &eval->stage->overwrites[i];
        struct overwrite overwrite = {
            .offset = planned->offset,
            .size_bytes = planned->size_bytes,
            .n_pieces = planned->n_pieces,
            .piece_bytes = planned->piece_bytes,
            .places = planned->n_pieces ? eval->space.addresses[planned->places] : 0,
            .alone = planned->alone,
        };

        st =
            txn_overwrite(eval->scope.txn, eval->scope.referents[planned->symbol].slot, &overwrite);
    }
    return st;
}

/* Waits. Runs the steps of `eval->stage`, which has its kernels and its memory. */
static gpuc_status stage_execute(struct eval *eval, const struct hold *scratch)
{
    struct task *task = eval->task;
    const struct ir_stage *stage = &eval->stage->ir;
    struct turn turn = { 0 };
    struct job job = {
        .kind = JOB_RUN,
        .lane = lane_for_cost(task, stage->cost + PINNED_COST_PER_BYTE * eval->space.pinned_bytes),
        .stage = stage,
        .kernels = eval->kernels,
        .buffers = eval->space.addresses,
        .scratch = hold_address(scratch),
        .scratch_bytes = scratch->block ? scratch->block->size_bytes : 0,
    };
    gpuc_status st = stage_keep_old_bytes(eval);

    while (st == GPUC_OK && job.end_step < stage->n_steps) {
        job.first_step = job.end_step;
        job.end_step = job_end_step(eval_backend(eval), stage, job.first_step);
        if (stage->steps[0].mergeable && !eval->stage->n_overwrites) {
            st = await_mergeable_job(task, &turn, &job);
            continue;
        }
        st = await_turn(task, job.lane, &turn);
        if (st == GPUC_OK && eval->stage->n_overwrites && job.first_step == 0)
            st = txn_mark_dirty(eval->scope.txn);
        if (st == GPUC_OK)
            st = await_stage_job(task, &job, &turn);
    }
    turn_end(&turn);
    return st;
}

/* Waits. Plans the next stage, finds its kernels and memory, runs it, and gives the planner its
 * report. */
static gpuc_status stage_run_next(struct eval *eval)
{
    struct task *task = eval->task;
    struct backend *be = eval_backend(eval);
    uint64_t limit = task_engine(task)->work_limit;

    gpuc_status st = plan_next(eval->plan, &eval->stage, task->err);
    if (st != GPUC_OK)
        return st;

    const struct ir_stage *stage = &eval->stage->ir;
    if (stage->cost > limit - eval->cost)
        return error_set(task->err, GPUC_E_LIMIT,
                         "the program needs about %.3g operations, and the limit is %.3g",
                         (double)eval->cost + (double)stage->cost, (double)limit);
    eval->scope.txn->n_stages++;
    st = stage->n_steps ? kernels_acquire(eval, stage) : GPUC_OK;
    if (st != GPUC_OK)
        return st;

    uint64_t scratch_bytes = stage->n_steps ? be->ops->scratch_bytes(be, stage) : 0;
    struct hold scratch = { 0 };
    attempt_expect_memory(task,
                          workspace_needed_bytes(eval->stage) + min_u64(scratch_bytes, INT64_MAX));
    st = workspace_fit(&eval->space, eval->stage, eval->params);
    if (st == GPUC_OK)
        st = await_block(task, scratch_bytes, task->caller->quota, &scratch);
    if (st != GPUC_OK)
        return st;
    if (eval->stage->last)
        attempt_leave_line(task);

    struct ir_report report = { 0 };
    memcpy(task->slice.host, &report, sizeof report);
    st = stage_execute(eval, &scratch);
    memcpy(&report, task->slice.host, sizeof report);
    hold_release(&scratch);
    eval->cost += stage->cost;
    return st == GPUC_OK ? plan_report(eval->plan, &report, task->err) : st;
}

static gpuc_status target_draft(struct eval *eval, struct slot *target)
{
    struct txn *txn = eval->scope.txn;
    gpuc_status st = txn_derive(txn, target, target->update.after);
    if (st != GPUC_OK)
        return st;

    txn_new_version(txn, target);
    return txn_set_attributes(txn, target, eval->params);
}

/* The assigned vector takes over the block that the stages have filled. Nothing is copied. */
static gpuc_status assignment_draft(struct eval *eval, const struct plan_assignment *assignment)
{
    struct slot *slot = eval->scope.referents[assignment->symbol].slot;
    uint16_t buffer = assignment->value.buffer;

    gpuc_status st = txn_replace(eval->scope.txn, slot, &assignment->value.type, eval->params);
    if (st != GPUC_OK || buffer == IR_NONE)
        return st;
    return vector_set_block(slot->update.after, eval->space.buffers[buffer]->block,
                            eval->task->err);
}

static void on_plan_pause(void *task)
{
    task_yield(task);
}

gpuc_status eval_run(struct eval *eval, struct task *task, struct txn *batch,
                     const struct params *params)
{
    struct scope *scope = &eval->scope;

    *eval = (struct eval){ task, params };

    gpuc_status st = scope_open(scope, task, batch, params);
    /* A write in place is drafted first, so that only the device can fail once it has begun. */
    for (size_t i = 0; st == GPUC_OK && i < scope->n_symbols; i++)
        if (scope->operands[i].writer == &scope->operands[i])
            st = target_draft(eval, scope->referents[i].slot);
    if (st == GPUC_OK)
        st = workspace_open(&eval->space, scope, params);
    if (st != GPUC_OK)
        return st;

    eval->plan = plan_new(scope->program, scope->operands);
    if (!eval->plan)
        return error_no_memory(task->err);
    plan_set_pause(eval->plan, on_plan_pause, task);
    do
        st = stage_run_next(eval);
    while (st == GPUC_OK && !eval->stage->last);

    for (size_t i = 0; st == GPUC_OK && i < eval->stage->n_assignments; i++)
        st = assignment_draft(eval, &eval->stage->assignments[i]);
    return st;
}

/* NULL if the result is on the device. */
static const void *result_on_host(const struct eval *eval, const struct plan_value *result)
{
    return result->data ? result->data : eval->space.buffers[result->buffer]->host;
}

/* Whether the eval has made the result's block, and gives it to no vector. */
static bool result_is_private(const struct eval *eval, const struct plan_value *result)
{
    for (size_t i = 0; i < eval->stage->n_assignments; i++)
        if (eval->stage->assignments[i].value.buffer == result->buffer)
            return false;
    return eval->space.buffers[result->buffer]->hold.block;
}

/* Waits. Bytes that the reply has no room for go to the device, so that they can have a handle. */
static gpuc_status deliver_through_device(struct eval *eval, const struct params *place,
                                          const void *bytes, uint64_t size_bytes,
                                          struct delivery *delivery)
{
    struct task *task = eval->task;
    struct hold hold = { 0 };
    struct source source = { bytes, .size_bytes = size_bytes };

    gpuc_status st = await_block(task, size_bytes, task->caller->quota, &hold);
    if (st == GPUC_OK)
        st = source_copy(task, &source, hold_address(&hold));
    if (st == GPUC_OK)
        st = deliver_from_device(task, place, hold.block, 0, size_bytes, delivery);
    hold_release(&hold);
    return st;
}

gpuc_status eval_deliver(struct eval *eval, const struct plan_value *result,
                         struct delivery *delivery)
{
    uint64_t size_bytes = type_bytes(&result->type);
    const void *host = size_bytes ? result_on_host(eval, result) : "";
    bool fits = delivery_fits_inline(eval->task, eval->params, size_bytes);

    if (host && fits) {
        *delivery = deliver_from_host(eval->task, host, size_bytes);
        return GPUC_OK;
    }

    const struct eval_buffer *buffer = host ? NULL : eval->space.buffers[result->buffer];
    if (!host && buffer->buffer_offset.given) {
        *delivery = (struct delivery){ size_bytes, .buffer_offset = buffer->buffer_offset };
        traffic_count_down(eval->task, ROAD_PINNED, size_bytes);
        return GPUC_OK;
    }

    /* It goes to the request's buffer if there is room, else in the reply, else behind a handle. */
    struct params place = { .max_inline = eval->params->max_inline };
    place.buffer_offset = value_room_take(&eval->space.room, size_bytes);
    if (place.buffer_offset.given)
        place.buffer = eval->params->buffer;

    /* Crossing the link takes a slice, so the results must first move out of theirs. */
    gpuc_status st = host || fits ? workspace_give_slices(&eval->space, eval->stage) : GPUC_OK;
    if (st == GPUC_OK && host)
        st = deliver_through_device(eval, &place, result_on_host(eval, result), size_bytes,
                                    delivery);
    else if (st == GPUC_OK)
        st = deliver_from_device(eval->task, &place, buffer->block, buffer->offset, size_bytes,
                                 delivery);
    delivery->buffer_offset = place.buffer_offset;
    if (st == GPUC_OK && !host && delivery->handle)
        lease_lookup(eval->task->caller, delivery->handle)->is_private =
            result_is_private(eval, result);
    return st;
}

gpuc_status eval_commit(struct eval *eval)
{
    return txn_commit(eval->scope.txn);
}

void eval_deinit(struct eval *eval)
{
    kernels_release(eval);
    workspace_deinit(&eval->space);
    plan_free(eval->plan);
    scope_deinit(&eval->scope);
}
