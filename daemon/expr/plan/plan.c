/*
 * Runs a program's code over lazy arrays, which yields steps instead of numbers. Loop thread.
 *
 * The rest of this folder, in the order in which it builds up:
 *
 *   state        the plan, its memory and its failures
 *   shape, array lazy arrays and their trees
 *   fuse         growing trees, and storing them when they must be in memory
 *   view         slices, transposes, broadcasts, reshapes and fields
 *   emit         the steps that reduce, count, scan, sort and search
 *   stage        closing a stage, and giving its buffers their slots
 *   report       waiting for a value from the device, and checks for faults
 *   sequence, join     tuples and lists, and arrays made of parts
 *   argument     reading values as axes, counts, types and arrays
 *   number, elementwise, index     operators and subscripts
 *   operand, output    the values that come in, and the assignments and results that go out
 *   target, write      writes through subscripts
 */
#include "expr/plan/plan.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "expr/limits.h"
#include "expr/plan/elementwise.h"
#include "expr/plan/index.h"
#include "expr/plan/number.h"
#include "expr/plan/operand.h"
#include "expr/plan/output.h"
#include "expr/plan/report.h"
#include "expr/plan/sequence.h"
#include "expr/plan/write.h"

/* The arena starts within the plan's own allocation, so a small program needs no other. */
struct plan_memory {
    struct plan plan;
    alignas(max_align_t) char first[6 << 10];
};

struct plan *plan_new(const struct program *program, const struct operand *operands)
{
    struct plan_memory *memory = malloc(sizeof *memory);

    if (!memory)
        return NULL;
    memory->plan = (struct plan){
        .frame.program = program,
        .operands = operands,
        .arena = { memory->first, sizeof memory->first },
    };
    return &memory->plan;
}

void plan_set_pause(struct plan *plan, void (*pause)(void *context), void *context)
{
    plan->pause = pause;
    plan->pause_context = context;
}

void plan_free(struct plan *plan)
{
    if (plan)
        arena_deinit(&plan->arena);
    free(plan);
}

static void frame_start(struct plan *plan, const struct program *program,
                        const struct plan_frame *caller)
{
    struct value *values =
        plan_alloc(plan, (program->n_variables + program->stack_depth) * sizeof *values);

    for (size_t i = 0; i < program->n_variables; i++)
        values[i].kind = VALUE_ABSENT;
    plan->frame =
        (struct plan_frame){ program, 0, values + program->n_variables, values, 0, caller };
}

/* The inputs leave the caller's stack, and become the first variables of a new frame. */
static void frame_enter(struct plan *plan, const struct instruction *call)
{
    struct plan_frame *caller = plan_alloc(plan, sizeof *caller);

    if (plan->n_callers == EXPR_MAX_NESTING)
        plan_fail(plan, GPUC_E_LIMIT, "calls nest at most %d deep, with one for each key or array",
                  EXPR_MAX_NESTING);
    *caller = plan->frame;
    caller->depth -= call->n_inputs;
    frame_start(plan, call->function->body, caller);
    plan->n_callers++;
    for (size_t i = 0; i < call->n_inputs; i++)
        plan->frame.variables[call->parameters[i]] = caller->stack[caller->depth + i];
}

static void frame_leave(struct plan *plan, struct value result)
{
    plan->frame = *plan->frame.caller;
    plan->n_callers--;
    plan->frame.stack[plan->frame.depth++] = result;
    plan->frame.next++;
}

static struct value run_primitive(struct plan *plan, const struct instruction *call,
                                  const struct value *inputs)
{
    struct value args[FUNCTION_MAX_PARAMETERS] = { 0 };

    for (size_t i = 0; i < call->n_inputs; i++)
        args[call->parameters[i]] = inputs[i];
    if (call->function->plan)
        return call->function->plan(plan, args);
    return value_of_array(elementwise(plan, call->function->op, args));
}

/* np.max(0) was most likely written for a vector named np, and must not quietly become 0. */
static void refuse_missing_np(struct plan *plan, const struct function *function,
                              struct value first)
{
    if (value_is_weak(first.kind == VALUE_TUPLE && first.n_items ? first.items[0] : first))
        plan_fail(
            plan, GPUC_E_NOT_FOUND,
            "there is no vector or binding 'np'; for %s of plain numbers, leave out the prefix",
            function->name);
}

/* Without an array among its operands, an operator is Python's. */
static struct value run_operator(struct plan *plan, enum ir_op op, const struct value *inputs,
                                 size_t n)
{
    struct value a = inputs[0], b = inputs[n - 1];

    if (value_is_weak(a) && value_is_weak(b))
        return number_apply(plan, op, inputs);
    if (a.kind != VALUE_ARRAY && b.kind != VALUE_ARRAY &&
        (value_is_sequence(a) || value_is_sequence(b)))
        return sequence_apply(plan, op, a, b);
    return value_of_array(elementwise(plan, op, inputs));
}

/* Replaces the value at `top` with its items. An array is unpacked along its first axis. */
static void run_unpack(struct plan *plan, struct value *top, size_t n_outputs)
{
    struct value whole = *top;
    bool has_rows = whole.kind == VALUE_ARRAY && whole.array->type.ndim;

    if (!has_rows && !value_is_sequence(whole))
        plan_fail(plan, GPUC_E_TYPE, "cannot unpack %s", value_text(whole).text);

    uint64_t length = has_rows ? whole.array->type.shape[0] : whole.n_items;
    if (length != n_outputs)
        plan_fail(plan, GPUC_E_TYPE, "cannot unpack %" PRIu64 " values into %zu names", length,
                  n_outputs);
    for (size_t i = 0; i < n_outputs; i++) {
        struct value index = value_of_int(i);

        top[n_outputs - 1 - i] = index_value(plan, whole, &index, 1, false);
    }
}

/*
 * Replaces the inputs with the outputs, and goes on to the next instruction. One that waits for the
 * device runs again, so it overwrites its inputs only when it can wait no more.
 */
static void run_instruction(struct plan *plan)
{
    struct plan_frame *frame = &plan->frame;
    const struct instruction *at = &frame->program->code[frame->next];
    struct value *inputs = frame->stack + frame->depth - at->n_inputs;
    size_t next = frame->next + 1;

    assert(frame->next < frame->program->n_instructions);
    switch (at->opcode) {
    case CODE_CONSTANT:
        *inputs = at->constant;
        break;
    case CODE_LOAD:
        *inputs = variable_value(plan, at->variable);
        break;
    case CODE_TARGET:
        *inputs = value_of_array(write_begin(plan, at->variable));
        break;
    case CODE_TARGET_READ:
        /* A clone, since an operator may replace the tree of an array that it is given. */
        inputs[1] = value_of_array(array_clone(plan, inputs[0].array, &inputs[0].array->type));
        break;
    case CODE_OPERATOR:
        *inputs = run_operator(plan, at->op, inputs, at->n_inputs);
        break;
    case CODE_CALL:
        if (at->may_be_of_np)
            refuse_missing_np(plan, at->function, inputs[0]);
        if (at->function->body) {
            frame_enter(plan, at);
            return;
        }
        *inputs = run_primitive(plan, at, inputs);
        break;
    case CODE_COLLECT:
        *inputs = value_collect(plan, at->collection, inputs, at->n_inputs);
        break;
    case CODE_INDEX:
    case CODE_TARGET_VIEW:
        *inputs = index_value(plan, inputs[0], inputs + 1, at->n_inputs - 1,
                              at->opcode == CODE_TARGET_VIEW);
        break;
    case CODE_UNPACK:
        run_unpack(plan, inputs, at->n_outputs);
        break;
    case CODE_STORE:
        output_assign(plan, at->variable, inputs[0]);
        break;
    case CODE_RETURN:
        output_return(plan, inputs, at->n_inputs);
        break;
    case CODE_WRITE:
        write_target(plan, at->variable, inputs[1].array, inputs[0]);
        break;
    case CODE_UPDATE:
        write_update(plan, at->variable, inputs[0].array, inputs[1]);
        break;
    case CODE_UPDATE_WHOLE:
        write_update_whole(plan, at->variable, inputs[0]);
        break;
    case CODE_SWAP:
        memcpy(inputs, ((struct value[2]){ inputs[1], inputs[0] }), 2 * sizeof *inputs);
        break;
    case CODE_DEFAULT:
        if (frame->variables[at->variable].kind == VALUE_ABSENT)
            frame->variables[at->variable] = inputs[0];
        break;
    case CODE_JUMP:
        next = at->destination;
        break;
    case CODE_JUMP_IF:
    case CODE_JUMP_UNLESS:
        if (value_to_flag(plan, inputs[0], "a flag") == (at->opcode == CODE_JUMP_IF))
            next = at->destination;
        break;
    case CODE_LEAVE:
        frame_leave(plan, inputs[0]);
        return;
    }
    frame->depth = frame->depth - at->n_inputs + instruction_outputs(at);
    frame->next = next;
}

gpuc_status plan_next(struct plan *plan, const struct plan_stage **stage, struct error *err)
{
    assert(!plan->stage.last && !plan->n_requests);
    plan->err = err;
    plan->steps.n = plan->overwrites.n = 0;
    *stage = &plan->stage;

    switch (setjmp(plan->escape)) {
    case ESCAPE_FAILED:
        return err->code;
    case ESCAPE_STAGE_ENDED:
        return GPUC_OK;
    }

    if (plan->n_stages++ == 0) {
        frame_start(plan, plan->frame.program, NULL);
        plan_add_buffer(plan, sizeof(struct ir_report), NO_SYMBOL);
    }
    while (plan->n_callers || plan->frame.next < plan->frame.program->n_instructions) {
        run_instruction(plan);
        memset((void *)plan->saved, 0, sizeof plan->saved);
    }
    output_finish(plan);
    return GPUC_OK;
}

gpuc_status plan_report(struct plan *plan, const struct ir_report *report, struct error *err)
{
    uint64_t site = report->fault >> 8;

    if (!report->fault) {
        for (size_t i = 0; i < plan->n_requests; i++)
            plan->requests[i]->nodes[0].bits = report->values[i];
        plan->n_requests = 0;
        return GPUC_OK;
    }
    if (site == 0 || site > plan->checks.n)
        return error_set(err, GPUC_E_DEVICE, "the device reports the unknown fault %" PRIu64,
                         report->fault);

    const struct fault_check *check = &plan->checks.items[site - 1];
    if ((uint8_t)report->fault == IR_FAULT_INDEX)
        error_format(err, "an index is out of range for an axis of length %" PRIu64,
                     check->axis_length);
    else
        error_format(err, NEGATIVE_POWER_MESSAGE);
    program_show_position(plan_user_frame(plan)->program, check->position, err);
    return err->code = GPUC_E_RANGE;
}
