/* Gets a program's outputs into the buffers that types.h promises the caller. Loop thread. */
#include "expr/plan/output.h"

#include "expr/limits.h"
#include "expr/plan/argument.h"
#include "expr/plan/report.h"
#include "expr/plan/stage.h"
#include "expr/plan/view.h"

/* A tuple is most often several results, such as those of topk, so it is never one array here. */
static struct array *output_array(struct plan *plan, struct value value)
{
    if (value.kind == VALUE_TUPLE)
        plan_fail(plan, GPUC_E_UNSUPPORTED,
                  "a tuple as one value is not supported; unpack it, or make it an array");
    if (value.kind == VALUE_GENERATOR)
        plan_fail(plan, GPUC_E_TYPE,
                  "a generator cannot be stored or returned; keep it in a temporary, such as _rng");
    return value_to_array(plan, value);
}

void output_assign(struct plan *plan, uint32_t number, struct value value)
{
    const struct variable *variable = &plan->frame.program->variables[number];

    plan->frame.variables[number] = value;
    if (variable->symbol == NO_SYMBOL || !variable->use.assigned ||
        variable->last_store != plan->frame.next)
        return;

    struct array *array = output_array(plan, value);
    uint16_t buffer = IR_NONE;
    if (!array_is_empty(array)) {
        const struct virtual_buffer *held = array_holder(plan, array);

        /* Store a copy of a constant, so that the rest of the program need not wait for it. */
        if (array_is_constant(array))
            array = array_clone(plan, array, &array->type);
        if (!held || held->symbol != NO_SYMBOL || held->assigned ||
            held->size_bytes != type_bytes(&array->type))
            array_store(plan, array);
        buffer = array->accesses[0].buffer;
        plan->buffers.items[buffer].assigned = true;
    }
    PLAN_APPEND(plan, plan->assignments,
                (struct plan_assignment){ variable->symbol, { array->type, buffer } });
}

void output_return(struct plan *plan, const struct value *values, size_t n)
{
    for (const struct value *value = values; value < values + n; value++) {
        bool several = value->kind == VALUE_TUPLE;

        for (size_t i = 0; i < (several ? value->n_items : 1); i++) {
            struct array *array = output_array(plan, several ? value->items[i] : *value);

            if (plan->returned.n == EXPR_MAX_RESULTS)
                plan_fail(plan, GPUC_E_LIMIT, "a program returns at most %d values",
                          EXPR_MAX_RESULTS);
            PLAN_APPEND(plan, plan->returned, array);
        }
    }
}

static struct plan_value store_result(struct plan *plan, struct array *array)
{
    if (array_is_empty(array))
        return (struct plan_value){ array->type, IR_NONE };
    if (array_is_constant(array) && type_items(&array->type) == 1)
        return (struct plan_value){ array->type, IR_NONE, &array_root(array)->bits };

    /* A handle on a vector that is being written would be one on its old version. */
    const struct virtual_buffer *held = array_holder(plan, array);
    if (!held || (held->symbol != NO_SYMBOL && plan->operands[held->symbol].writer))
        array_store(plan, array);

    /* A PLAN_RESULT holds exactly one result. */
    struct virtual_buffer *buffer = &plan->buffers.items[array->accesses[0].buffer];
    buffer->on_device |= buffer->returned || buffer->size_bytes != type_bytes(&array->type);
    buffer->returned = true;
    return (struct plan_value){ array->type, array->accesses[0].buffer };
}

/* Results are stored last, so that no step reads them and they can go straight to the host. */
void output_finish(struct plan *plan)
{
    struct plan_value *results = plan_alloc(plan, plan->returned.n * sizeof *results);

    for (size_t i = 0; i < plan->returned.n; i++)
        results[i] = store_result(plan, plan->returned.items[i]);
    plan_run_checks(plan);
    stage_close(plan, results, true);
}
