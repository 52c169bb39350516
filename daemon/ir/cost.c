#include "ir/cost.h"

#include "ir/ops.h"
#include "wire/type.h"

/* What a node costs at one point, where an addition costs 1. */
enum {
    COST_GATHER = 8, /* It may miss every cache. */
    COST_LIBM = 16,
    COST_LOOP = 64,
    COST_LONG_FMOD = 512, /* On f64, fmod may loop over the whole range of exponents. */
};

/* What the cost of a kind of step grows with, besides its tree. */
enum measure {
    MEASURE_POINTS, /* The points of the tree. */
    MEASURE_ITEMS,  /* The items of input 0. */
    MEASURE_BYTES,  /* Its bytes. */
    MEASURE_TERMS,  /* The terms in a product of matrices, of which 8 cost as one addition does. */
    MEASURE_PROBES, /* The steps of a binary search in input 0, for each item of input 1. */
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
    switch (ir_op_info(node->op)->effort) {
    case IR_EFFORT_LIBM:
        return COST_LIBM;
    case IR_EFFORT_LOOP:
        return node->dtype == GPUC_F64 && node->op != IR_POWER ? COST_LONG_FMOD : COST_LOOP;
    case IR_EFFORT_CHEAP:
        break;
    }
    if (node->op == IR_LOAD && node->args[0] != IR_NONE)
        return COST_GATHER;
    return node->op == IR_CONSTANT ? 0 : 1;
}

static uint64_t step_measure(const struct ir_step *step, enum measure measure)
{
    const struct ir_span *in = step->inputs;

    switch (measure) {
    case MEASURE_POINTS:
        return ir_tree_points(&step->tree);
    case MEASURE_ITEMS:
        return in[0].n_items;
    case MEASURE_BYTES:
        return in[0].n_items * dtype_bytes(in[0].dtype);
    case MEASURE_TERMS:
        return saturating_product(step->outputs[0].n_items, (step->matmul.n_inner + 7) / 8);
    case MEASURE_PROBES:
        break;
    }
    return saturating_product(in[1].n_items, 64 - (uint64_t)__builtin_clzll(in[0].n_items | 1));
}

static uint64_t step_cost(const struct ir_step *step)
{
    static const struct {
        enum measure measure;
        uint64_t weight;
    } kinds[] = {
#define KIND(id, name, measure, weight) [IR_STEP_##id] = { MEASURE_##measure, weight },
        IR_STEPS(KIND)
    };
    const struct ir_tree *tree = &step->tree;
    uint64_t per_unit = kinds[step->kind].weight;

    /* A step that has a tree is measured in its points. */
    for (size_t i = 0; i < tree->n_nodes; i++)
        per_unit += node_cost(&tree->nodes[i]);
    for (size_t i = 0; i < tree->n_stores; i++)
        per_unit += tree->stores[i].access != IR_NONE;

    if (step->kind == IR_STEP_PRODUCT)
        per_unit += step->product.n_vectors - 1;

    /* However little it reads, it has to write its output. */
    return max_u64(saturating_product(step_measure(step, kinds[step->kind].measure), per_unit),
                   step->outputs[0].n_items);
}

uint64_t ir_steps_cost(const struct ir_step *steps, size_t n_steps)
{
    uint64_t cost = 0;

    for (size_t i = 0; i < n_steps; i++)
        if (__builtin_add_overflow(cost, step_cost(&steps[i]), &cost))
            return UINT64_MAX;
    return cost;
}
