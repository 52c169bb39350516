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

#include "expr/plan/elementwise.h"
#include "expr/plan/index.h"
#include "expr/plan/number.h"
#include "expr/plan/operand.h"
#include "expr/plan/output.h"
#include "expr/plan/report.h"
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
        .program = program,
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

static struct value run_call(struct plan *plan, const struct instruction *call,
                             const struct value *inputs)
{
    struct value args[FUNCTION_MAX_PARAMETERS] = { 0 };

    for (size_t i = 0; i < call->n_inputs; i++)
        args[call->parameters[i]] = inputs[i];
    if (call->function->plan)
        return call->function->plan(plan, args);
    return value_of_array(elementwise(plan, call->function->op, args));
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
 * Replaces the inputs with the outputs, and returns the number of those. An instruction that waits
 * for the device runs again, so it overwrites its inputs only when it can wait no more.
 */
static size_t run_instruction(struct plan *plan, const struct instruction *at, struct value *inputs)
{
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
        return 2;
    case CODE_OPERATOR:
        if (value_is_weak(inputs[0]) && value_is_weak(inputs[at->n_inputs - 1]))
            *inputs = number_apply(plan, at->op, inputs);
        else
            *inputs = value_of_array(elementwise(plan, at->op, inputs));
        break;
    case CODE_CALL:
        *inputs = run_call(plan, at, inputs);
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
        return at->n_outputs;
    case CODE_STORE:
        output_assign(plan, at->variable, inputs[0]);
        return 0;
    case CODE_RETURN:
        output_return(plan, inputs, at->n_inputs);
        return 0;
    case CODE_WRITE:
        write_target(plan, at->variable, inputs[1].array, inputs[0]);
        return 0;
    case CODE_UPDATE:
        write_update(plan, at->variable, inputs[0].array, inputs[1]);
        return 0;
    case CODE_UPDATE_WHOLE:
        write_update_whole(plan, at->variable, inputs[0]);
        return 0;
    }
    return 1;
}

gpuc_status plan_next(struct plan *plan, const struct plan_stage **stage, struct error *err)
{
    const struct program *program = plan->program;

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
        plan->stack = plan_alloc(plan, program->stack_depth * sizeof *plan->stack);
        plan->variables = plan_alloc(plan, program->n_variables * sizeof *plan->variables);
        for (size_t i = 0; i < program->n_variables; i++)
            plan->variables[i].kind = VALUE_ABSENT;
        plan_add_buffer(plan, sizeof(struct ir_report), NO_SYMBOL);
    }
    for (; plan->next < program->n_instructions; plan->next++) {
        const struct instruction *at = &program->code[plan->next];
        size_t base = plan->depth - at->n_inputs;

        plan->depth = base + run_instruction(plan, at, plan->stack + base);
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
    program_show_position(plan->program, check->position, err);
    return err->code = GPUC_E_RANGE;
}
