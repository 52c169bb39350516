/* Emits the steps that write a stage's report. plan_report reads it. Loop thread. */
#include "expr/plan/report.h"

#include <assert.h>

#include "expr/limits.h"
#include "expr/plan/emit.h"
#include "expr/plan/stage.h"

void plan_request(struct plan *plan, struct array *scalar)
{
    if (array_is_constant(scalar))
        return;
    assert(plan->n_requests < PLAN_REQUESTS && type_items(&scalar->type) == 1);

    struct array *answer = array_in_buffer(plan, &scalar->type, IR_REPORT_BUFFER);
    answer->accesses[0].offset =
        (int64_t)(offsetof(struct ir_report, values) + plan->n_requests * sizeof(uint64_t));
    emit_stores(plan, &scalar, &answer, 1);

    /* plan_report cannot allocate, so the constant that it fills in is made now. */
    *scalar = *array_zeros(plan, &scalar->type);
    plan->requests[plan->n_requests++] = scalar;
}

union ir_scalar plan_fetch(struct plan *plan, struct array *scalar)
{
    plan_request(plan, scalar);
    if (plan->n_requests)
        plan_end_stage(plan);
    return ir_scalar_from_bits(scalar->type.dtype, array_root(scalar)->bits);
}

_Noreturn void plan_end_stage(struct plan *plan)
{
    if (plan->n_stages == EXPR_MAX_STAGES)
        plan_fail(plan, GPUC_E_LIMIT, "a program waits for the device at most %d times",
                  EXPR_MAX_STAGES - 1);
    stage_close(plan, NULL, false);
    longjmp(plan->escape, ESCAPE_STAGE_ENDED);
}

void plan_add_check(struct plan *plan, struct array *array, uint64_t axis_length)
{
    if (array_is_empty(array))
        return;
    PLAN_APPEND(plan, plan->checks,
                (struct fault_check){ array, plan_position(plan), axis_length });
    array->nodes[array->n_nodes - 1].site = (uint32_t)plan->checks.n;
}

/* A reduction evaluates every element. Later checks go first, as their trees may cover earlier. */
void plan_run_checks(struct plan *plan)
{
    for (size_t i = plan->checks.n; i-- > 0;) {
        if (plan->checks.items[i].array)
            array_total(plan, plan->checks.items[i].array, IR_MAX);
        plan->checks.items[i].array = NULL;
    }
}
