#include "expr/plan/operand.h"

#include <assert.h>

#include "expr/plan/array.h"

/* All the identifiers of a vector that is written in place share a buffer, so an overlap shows. */
static struct array *operand_array(struct plan *plan, uint16_t symbol)
{
    const struct operand *operand = &plan->operands[symbol];

    if (type_items(&operand->type) == 0)
        return array_zeros(plan, &operand->type);
    if (operand->writer) {
        symbol = (uint16_t)(operand->writer - plan->operands);
        for (size_t i = 0; i < plan->buffers.n; i++)
            if (plan->buffers.items[i].symbol == symbol)
                return array_in_buffer(plan, &operand->type, (uint16_t)i);
    }

    uint16_t buffer = plan_add_buffer(plan, type_bytes(&operand->type), symbol);
    plan->buffers.items[buffer].in_host_memory = operand->in_host_memory;
    plan->buffers.items[buffer].may_change = operand->may_change;
    return array_in_buffer(plan, &operand->type, buffer);
}

struct value operand_value(struct plan *plan, const struct variable *variable)
{
    assert(variable->symbol != NO_SYMBOL);

    const struct operand *operand = &plan->operands[variable->symbol];
    switch (operand->kind) {
    case OPERAND_BOOL:
        return value_of_bool(operand->boolean);
    case OPERAND_I64:
        return value_of_int(operand->i64);
    case OPERAND_U64:
        return value_of_int(operand->u64);
    case OPERAND_F64:
        return value_of_float(operand->f64);
    case OPERAND_ARRAY:
        return value_of_array(operand_array(plan, variable->symbol));
    case OPERAND_NONE:
        break;
    }
    plan_fail(plan, GPUC_E_NOT_FOUND, "there is no vector or binding '%s'",
              variable->use.identifier);
}

struct value variable_value(struct plan *plan, uint32_t variable)
{
    if (plan->frame.variables[variable].kind == VALUE_ABSENT)
        plan->frame.variables[variable] =
            operand_value(plan, &plan->frame.program->variables[variable]);
    return plan->frame.variables[variable];
}
