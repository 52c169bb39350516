#include "expr/plan/write.h"

#include "expr/plan/argument.h"
#include "expr/plan/operand.h"
#include "expr/plan/output.h"
#include "expr/plan/report.h"
#include "expr/plan/stage.h"
#include "expr/plan/target.h"
#include "expr/plan/view.h"

static bool variable_is_in_place(const struct plan *plan, uint32_t variable)
{
    return plan->frame.program->variables[variable].use.in_place;
}

/* Whether the array is the start of a buffer that belongs to no operand and no assigned vector. */
static bool is_private(const struct plan *plan, const struct array *array)
{
    const struct virtual_buffer *buffer = array_holder(plan, array);

    return buffer && buffer->symbol == NO_SYMBOL && !buffer->assigned;
}

struct array *write_begin(struct plan *plan, uint32_t variable)
{
    const struct variable *named = &plan->frame.program->variables[variable];
    bool in_place = variable_is_in_place(plan, variable);

    /* For a vector, the variable's array will not do, since it may have been replaced by a copy. */
    struct value value = in_place ? operand_value(plan, named) : variable_value(plan, variable);
    if (value.kind != VALUE_ARRAY)
        plan_fail(plan, GPUC_E_TYPE, "'%s' is %s, and cannot be written in place",
                  named->use.identifier,
                  value_is_weak(value) ? "a number" : value_text(value).text);
    if (in_place || array_is_empty(value.array))
        return value.array;

    struct array *own = array_clone(plan, value.array, &value.array->type);
    if (!is_private(plan, own))
        array_store(plan, own);
    plan->buffers.items[own->accesses[0].buffer].on_device = true;
    plan->frame.variables[variable] = value_of_array(array_clone(plan, own, &own->type));
    return own;
}

/* The saving of the values that load from a buffer which is about to be written. */
struct rescue {
    uint16_t buffer;
    struct array *copy; /* Of the whole buffer, once some value has needed that. */
};

static bool array_loads(const struct array *array, uint16_t buffer)
{
    for (size_t i = 0; i < array->n_accesses; i++)
        if (array->accesses[i].buffer == buffer)
            return true;
    return false;
}

/* Stores the array, or if that would take more memory, points it at a copy of the buffer. */
static void rescue_array(struct plan *plan, struct array *array, void *context)
{
    struct rescue *rescue = context;
    gpuc_type bytes = type_of_vector(GPUC_U8, plan->buffers.items[rescue->buffer].size_bytes);

    if (!array_loads(array, rescue->buffer))
        return;
    if (!rescue->copy && type_bytes(&array->type) < type_bytes(&bytes)) {
        array_store(plan, array);
        return;
    }
    if (!rescue->copy) {
        rescue->copy = array_in_buffer(plan, &bytes, rescue->buffer);
        array_store(plan, rescue->copy);
    }
    for (size_t i = 0; i < array->n_accesses; i++)
        if (array->accesses[i].buffer == rescue->buffer)
            array->accesses[i].buffer = rescue->copy->accesses[0].buffer;
}

/* Whether one point of the step might load what another point stores. */
static bool overlaps(const struct array *value, const struct array *target)
{
    const struct ir_access *stored = target_access(target);

    for (size_t i = 0; i < value->n_nodes; i++) {
        const struct ir_node *node = &value->nodes[i];

        if (node->op != IR_LOAD || value->accesses[node->access].buffer != stored->buffer)
            continue;
        if (!array_is_view(target) || node->args[0] != IR_NONE ||
            node->dtype != target->type.dtype ||
            !access_equal(&value->accesses[node->access], stored))
            return true;
    }
    return false;
}

static struct array *value_as_items_of(struct plan *plan, struct value value,
                                       const struct array *target)
{
    if (target->type.dtype != GPUC_RECORD)
        return value_to_dtype_array(plan, value, target->type.dtype);
    if (value.kind != VALUE_ARRAY || !array_same_items(plan, value.array, target))
        plan_fail(plan, GPUC_E_TYPE, "%s takes only records of its own layout, not %s",
                  ARRAY_TEXT(target), value_text(value).text);
    return value.array;
}

/*
 * Emits all that must come before the write's own step, and returns the value for that step: it
 * cannot fault, and does not load what the step overwrites elsewhere. `places` is NULL, or gets
 * what target_places gives.
 */
static struct array *write_prepare(struct plan *plan, struct array *target, struct array *typed,
                                   struct array **places)
{
    plan_visit_values(plan, 0, rescue_array, &(struct rescue){ target_access(target)->buffer });

    struct array *value = array_broadcast(plan, typed, &target->type);
    bool order_matters = target_order_matters(plan, target, value);
    if (array_can_fault(value) || overlaps(value, target)) {
        array_store(plan, typed);
        value = array_broadcast(plan, typed, &target->type);
    }
    plan_run_checks(plan);
    if (places)
        *places = target_places(plan, target);
    if (order_matters)
        target_skip_all_but_last(plan, target);
    return value;
}

/*
 * A bad index must not reach a vector, and the engine needs the places to keep the old bytes. So
 * the stage ends before the write, unless it has only other writes in it so far.
 */
static void write_vector(struct plan *plan, uint16_t symbol, struct array *target,
                         struct array *typed)
{
    const struct program *program = plan->frame.program;
    struct array **value = &plan->saved[0], **places = &plan->saved[1];

    if (!*value) {
        /* Every identifier of this vector sees the write, so none has a value to be saved. */
        for (size_t i = 0; i < program->n_variables; i++)
            if (program->variables[i].symbol != NO_SYMBOL &&
                plan->operands[program->variables[i].symbol].writer ==
                    plan->operands[symbol].writer)
                plan->frame.variables[i].kind = VALUE_ABSENT;
        *value = write_prepare(plan, target, typed, places);
        if (plan->steps.n > plan->overwrites.n)
            plan_end_stage(plan);
    }
    PLAN_APPEND(plan, plan->overwrites, target_overwrite(plan, target, *places));
    plan->has_written = true;
    target_store(plan, target, *value);
}

void write_target(struct plan *plan, uint32_t variable, struct array *target, struct value value)
{
    /* After a stage has ended, write_vector has the value, so a list is not built again. */
    struct array *typed = plan->saved[0] ? NULL : value_as_items_of(plan, value, target);
    struct value whole = plan->frame.variables[variable];

    if (array_is_empty(target))
        array_broadcast(plan, typed, &target->type); /* The shapes must fit even so. */
    if (variable_is_in_place(plan, variable)) {
        if (!array_is_empty(target))
            write_vector(plan, plan->frame.program->variables[variable].symbol, target, typed);
        return;
    }
    if (!array_is_empty(target)) {
        plan->frame.variables[variable].kind = VALUE_ABSENT;
        target_store(plan, target, write_prepare(plan, target, typed, NULL));
        whole.array = array_in_buffer(plan, &whole.array->type, target_access(target)->buffer);
    }
    output_assign(plan, variable, whole);
}

/* NumPy's "same_kind" allows a cast to a type of the same rank or a higher one. */
static int kind_rank(gpuc_dtype dtype)
{
    if (dtype_is_integer(dtype))
        return dtype_is_signed(dtype) ? 2 : 1;
    return dtype_is_float(dtype) ? 3 : 0;
}

/* An update changes neither the shape of an array nor the kind of its elements. */
static void check_update(struct plan *plan, const struct array *target, const struct array *result)
{
    if (!shape_equal(&result->type, &target->type) ||
        kind_rank(result->type.dtype) > kind_rank(target->type.dtype))
        plan_fail(plan, GPUC_E_TYPE, "the result is %s, which cannot update %s in place",
                  ARRAY_TEXT(result), ARRAY_TEXT(target));
}

/* NumPy takes a single element out as a scalar, which the operator replaces and does not update. */
void write_update(struct plan *plan, uint32_t variable, struct array *target, struct value result)
{
    if (target->type.ndim)
        check_update(plan, target, result.array);
    write_target(plan, variable, target, result);
}

void write_update_whole(struct plan *plan, uint32_t variable, struct value result)
{
    struct value old = plan->frame.variables[variable];

    if (variable_is_in_place(plan, variable)) {
        struct array *target = write_begin(plan, variable);

        check_update(plan, target, result.array);
        write_target(plan, variable, target, result);
        return;
    }
    if (old.kind == VALUE_ARRAY && old.array->type.ndim) {
        check_update(plan, old.array, result.array);
        result.array = array_cast(plan, result.array, old.array->type.dtype);
    }
    output_assign(plan, variable, result);
}
