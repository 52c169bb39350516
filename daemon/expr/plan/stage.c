/*
 * Gives each virtual buffer a slot, in the way of a linear-scan register allocator. Loop thread.
 *
 * A buffer is busy until its last step in this stage, or beyond the stage if the rest of the
 * program can reach it. Then the steps are walked in order. A buffer that has no slot takes a free
 * one of its size, or a new one, and the step is rewritten to name the slot.
 */
#include "expr/plan/stage.h"

#include "expr/plan/array.h"
#include "expr/plan/sequence.h"
#include "ir/cost.h"
#include "ir/merging.h"

#define BEYOND_STAGE SIZE_MAX

/* A place in a step that names a buffer. */
struct buffer_use {
    uint16_t *buffer;
    bool plain_store; /* The step stores each item once and reads none, as suits host memory. */
};

enum { MAX_USES = IR_MAX_ACCESSES + 2 * IR_MAX_SPANS };

static size_t list_uses(struct ir_step *step, struct buffer_use uses[MAX_USES])
{
    const struct ir_tree *tree = &step->tree;
    struct ir_access *accesses = (struct ir_access *)tree->accesses; /* The planner made them. */
    size_t n = 0;

    for (size_t i = 0; i < tree->n_accesses; i++) {
        bool stored = false;

        for (size_t j = 0; j < tree->n_stores; j++)
            stored |= tree->stores[j].access == i;
        if (accesses[i].buffer != IR_NONE)
            uses[n++] = (struct buffer_use){ &accesses[i].buffer, stored };
    }
    for (size_t i = 0; i < IR_MAX_SPANS; i++)
        if (step->inputs[i].n_items)
            uses[n++] = (struct buffer_use){ &step->inputs[i].buffer };
    for (size_t i = 0; i < IR_MAX_SPANS; i++)
        if (step->outputs[i].n_items)
            uses[n++] = (struct buffer_use){ &step->outputs[i].buffer, step->kind == IR_STEP_TOPK };
    return n;
}

static void visit_array(struct plan *plan, struct array *array, array_visitor *visit, void *context)
{
    visit(plan, array, context);
    if (array->count)
        visit(plan, array->count, context);
    if (array->places)
        visit(plan, array->places, context);
}

static void visit_value(struct plan *plan, struct value value, array_visitor *visit, void *context)
{
    if (value.kind == VALUE_ARRAY)
        visit_array(plan, value.array, visit, context);
    if (!value_has_items(value))
        return;
    for (size_t i = 0; i < value.n_items; i++)
        visit_value(plan, value.items[i], visit, context);
    visit_value(plan, *sequence_array(value), visit, context);
}

void plan_visit_values(struct plan *plan, size_t depth, array_visitor *visit, void *context)
{
    for (const struct plan_frame *frame = &plan->frame; frame; frame = frame->caller) {
        for (size_t i = 0; i < (frame == &plan->frame ? depth : frame->depth); i++)
            visit_value(plan, frame->stack[i], visit, context);
        for (size_t i = 0; i < frame->program->n_variables; i++)
            if (frame->program->variables[i].last_load > frame->next)
                visit_value(plan, frame->variables[i], visit, context);
    }
    for (size_t i = 0; i < plan->returned.n; i++)
        visit_array(plan, plan->returned.items[i], visit, context);
}

static void keep_array(struct plan *plan, struct array *array, void *context)
{
    (void)context;
    if (array->seen_in_stage == plan->n_stages)
        return;
    array->seen_in_stage = plan->n_stages;
    for (size_t i = 0; i < array->n_accesses; i++)
        if (array->accesses[i].buffer != IR_NONE)
            plan->buffers.items[array->accesses[i].buffer].busy_until = BEYOND_STAGE;
}

/* Marks the buffers that the rest of the program can reach as busy beyond this stage. */
static void keep_reachable(struct plan *plan)
{
    plan_visit_values(plan, plan->frame.depth, keep_array, NULL);
    for (size_t i = 0; i < PLAN_SAVED; i++)
        if (plan->saved[i])
            visit_array(plan, plan->saved[i], keep_array, NULL);
    for (size_t i = 0; i < plan->checks.n; i++)
        if (plan->checks.items[i].array)
            visit_array(plan, plan->checks.items[i].array, keep_array, NULL);
}

static void find_lifetimes(struct plan *plan, bool last)
{
    struct buffer_use uses[MAX_USES];

    for (size_t i = 0; i < plan->buffers.n; i++) {
        struct virtual_buffer *buffer = &plan->buffers.items[i];
        bool lasting = i == IR_REPORT_BUFFER || buffer->symbol != NO_SYMBOL || buffer->assigned ||
                       buffer->returned;

        buffer->busy_until = lasting ? BEYOND_STAGE : 0;
    }
    if (!last)
        keep_reachable(plan);
    for (size_t step = 0; step < plan->steps.n; step++) {
        for (size_t i = list_uses(&plan->steps.items[step], uses); i-- > 0;) {
            struct virtual_buffer *buffer = &plan->buffers.items[*uses[i].buffer];

            buffer->busy_until = max_u64(buffer->busy_until, step + 1);
            buffer->on_device |= !uses[i].plain_store;
        }
    }
}

static enum plan_role buffer_role(const struct plan *plan, const struct virtual_buffer *buffer)
{
    if (buffer == &plan->buffers.items[IR_REPORT_BUFFER])
        return PLAN_REPORT;
    if (buffer->symbol != NO_SYMBOL)
        return PLAN_OPERAND;
    return buffer->returned && !buffer->assigned && !buffer->on_device ? PLAN_RESULT : PLAN_DEVICE;
}

/*
 * Returns the buffer's slot, and finds it one if `step` is its first use. `busy` has the
 * `busy_until` of each slot. IR_NONE, which is no buffer, stays as it is.
 */
static uint16_t place(struct plan *plan, uint16_t index, size_t step, size_t *busy)
{
    if (index == IR_NONE)
        return IR_NONE;

    struct virtual_buffer *buffer = &plan->buffers.items[index];
    if (buffer->slot != IR_NONE)
        return buffer->slot;

    enum plan_role role = buffer_role(plan, buffer);
    size_t slot = role == PLAN_DEVICE ? 0 : plan->slots.n;
    while (slot < plan->slots.n && (busy[slot] > step || plan->slots.items[slot].dead ||
                                    plan->slots.items[slot].size_bytes != buffer->size_bytes))
        slot++;
    if (slot == plan->slots.n)
        PLAN_APPEND(plan, plan->slots,
                    (struct plan_buffer){ role, role == PLAN_OPERAND ? buffer->symbol : 0,
                                          buffer->size_bytes });
    busy[slot] = buffer->busy_until;
    return buffer->slot = (uint16_t)slot;
}

void stage_close(struct plan *plan, struct plan_value *results, bool last)
{
    const struct virtual_buffer *buffers = plan->buffers.items;
    struct plan_assignment *assignments = plan->assignments.items;
    size_t *busy = plan_alloc(plan, plan->buffers.n * sizeof *busy);
    struct buffer_use uses[MAX_USES];

    find_lifetimes(plan, last);
    for (size_t slot = 0; slot < plan->slots.n; slot++)
        busy[slot] = 0;
    for (size_t i = 0; i < plan->buffers.n; i++)
        if (buffers[i].slot != IR_NONE)
            busy[buffers[i].slot] = max_u64(busy[buffers[i].slot], buffers[i].busy_until);

    place(plan, IR_REPORT_BUFFER, 0, busy);
    for (size_t step = 0; step < plan->steps.n; step++)
        for (size_t i = 0, n = list_uses(&plan->steps.items[step], uses); i < n; i++)
            *uses[i].buffer = place(plan, *uses[i].buffer, step, busy);
    for (size_t i = 0; last && i < plan->assignments.n; i++)
        assignments[i].value.buffer = place(plan, assignments[i].value.buffer, 0, busy);
    for (size_t i = 0; last && i < plan->returned.n; i++)
        results[i].buffer = place(plan, results[i].buffer, 0, busy);
    for (size_t i = 0; i < plan->overwrites.n; i++)
        plan->overwrites.items[i].places = place(plan, plan->overwrites.items[i].places, 0, busy);
    for (size_t slot = 0; slot < plan->slots.n; slot++)
        plan->slots.items[slot].dead = busy[slot] == 0;
    ir_steps_mark_mergeable(plan->steps.items, plan->steps.n);

    plan->stage = (struct plan_stage){
        .ir = { plan->steps.n, plan->steps.items, ir_steps_cost(plan->steps.items, plan->steps.n) },
        .n_buffers = plan->slots.n,
        .buffers = plan->slots.items,
        .last = last,
        .n_overwrites = plan->overwrites.n,
        .overwrites = plan->overwrites.items,
        .n_assignments = last ? plan->assignments.n : 0,
        .n_results = last ? plan->returned.n : 0,
        .assignments = assignments,
        .results = results,
    };
}
