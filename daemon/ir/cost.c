#include "ir/cost.h"

#include "ir/ops.h"
#include "wire/type.h"

/* For one element, against 1 for an addition. */
enum {
    COST_SCATTERED = 8, /* A read or a write that may miss every cache. */
    COST_LIBM = 16,
    COST_DIVISION = 64,   /* An integer power is a loop. */
    COST_LONG_FMOD = 512, /* So is fmod, over the whole range of exponents. */
    COST_CONTENDED = 128, /* An atomic addition that every thread may aim at one address. */
    COST_SCAN = 4,
    COST_SORT_PER_BYTE = 16,
};

static uint64_t saturating_product(uint64_t a, uint64_t b)
{
    uint64_t product;

    return __builtin_mul_overflow(a, b, &product) ? UINT64_MAX : product;
}

uint64_t ir_tree_points(const struct ir_tree *tree)
{
    uint64_t points = 1;

    for (uint32_t axis = 0; axis < tree->ndim; axis++)
        points *= tree->shape[axis];
    return points;
}

static uint64_t node_cost(const struct ir_node *node)
{
    switch (node->op) {
    case IR_CONSTANT:
        return 0;
    case IR_LOAD:
        return node->args[0] == IR_NONE ? 1 : COST_SCATTERED;
    case IR_FLOOR_DIVIDE:
    case IR_REMAINDER:
        return node->dtype == GPUC_F64 ? COST_LONG_FMOD : COST_DIVISION;
    case IR_POWER:
        return COST_DIVISION;
    default:
        return ir_op_info(node->op)->ulps ? COST_LIBM : 1;
    }
}

static uint64_t tree_cost(const struct ir_tree *tree, uint64_t per_point)
{
    for (size_t i = 0; i < tree->n_nodes; i++)
        per_point += node_cost(&tree->nodes[i]);
    return saturating_product(ir_tree_points(tree), per_point);
}

static uint64_t step_cost(const struct ir_step *step)
{
    const struct ir_rows *rows = &step->rows;

    switch (step->kind) {
    case IR_STEP_MAP:
    case IR_STEP_REDUCE:
        return tree_cost(&step->tree, step->tree.n_stores);
    case IR_STEP_BINCOUNT:
        return max_u64(tree_cost(&step->tree, COST_CONTENDED), step->bincount.n_bins);
    case IR_STEP_SCAN:
    case IR_STEP_NONZERO:
        return saturating_product(rows->n_rows * rows->n_columns, COST_SCAN);
    case IR_STEP_SORT:
    case IR_STEP_TOPK:
        return saturating_product(rows->n_rows * rows->n_columns,
                                  COST_SORT_PER_BYTE * dtype_bytes(rows->dtype));
    case IR_STEP_SEARCH:
        break;
    }

    uint64_t probes = 64 - (uint64_t)__builtin_clzll(step->search.n_sorted | 1);
    return saturating_product(step->search.n_needles, probes * COST_SCATTERED);
}

uint64_t ir_steps_cost(const struct ir_step *steps, size_t n_steps)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < n_steps; i++)
        if (__builtin_add_overflow(cost, step_cost(&steps[i]), &cost))
            return UINT64_MAX;
    return cost;
}
