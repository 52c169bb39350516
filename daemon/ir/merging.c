#include "ir/merging.h"

#include <string.h>

void ir_steps_mark_mergeable(struct ir_step *steps, size_t n_steps)
{
    bool has_product = false;

    for (size_t i = 0; i < n_steps; i++)
        has_product |= steps[i].kind == IR_STEP_PRODUCT;
    for (size_t i = 0; i < n_steps; i++)
        steps[i].mergeable = has_product;
}

static bool nodes_alike(const struct ir_node *a, const struct ir_node *b)
{
    return a->op == b->op && a->dtype == b->dtype && a->access == b->access &&
           memcmp(a->args, b->args, sizeof a->args) == 0;
}

static bool trees_alike(const struct ir_tree *a, const struct ir_tree *b)
{
    bool alike = a->ndim == b->ndim && a->n_nodes == b->n_nodes && a->n_accesses == b->n_accesses &&
                 a->n_stores == b->n_stores &&
                 memcmp(a->shape, b->shape, a->ndim * sizeof *a->shape) == 0;

    for (size_t i = 0; alike && i < a->n_nodes; i++)
        alike = nodes_alike(&a->nodes[i], &b->nodes[i]);
    for (size_t i = 0; alike && i < a->n_accesses; i++)
        alike = a->accesses[i].unaligned == b->accesses[i].unaligned &&
                !memcmp(a->accesses[i].strides, b->accesses[i].strides, a->ndim * sizeof(int64_t));
    for (size_t i = 0; alike && i < a->n_stores; i++)
        alike = a->stores[i].node == b->stores[i].node &&
                a->stores[i].access == b->stores[i].access &&
                a->stores[i].dtype == b->stores[i].dtype;
    return alike;
}

static bool spans_alike(const struct ir_span *a, const struct ir_span *b)
{
    for (size_t i = 0; i < IR_MAX_SPANS; i++)
        if (a[i].dtype != b[i].dtype || a[i].n_items != b[i].n_items)
            return false;
    return true;
}

bool ir_steps_alike(const struct ir_step *a, const struct ir_step *b)
{
    if (a->kind != b->kind || a->mergeable != b->mergeable || !trees_alike(&a->tree, &b->tree) ||
        !spans_alike(a->inputs, b->inputs) || !spans_alike(a->outputs, b->outputs))
        return false;

    switch (a->kind) {
    case IR_STEP_REDUCE:
        return a->reduce.reducer == b->reduce.reducer && a->reduce.n_axes == b->reduce.n_axes;
    case IR_STEP_SCAN:
    case IR_STEP_SORT:
    case IR_STEP_TOPK:
        return a->rows.n_rows == b->rows.n_rows;
    case IR_STEP_PRODUCT:
        return a->product.pack == b->product.pack && a->product.n_vectors == b->product.n_vectors;
    case IR_STEP_MATMUL:
        return a->matmul.n_inner == b->matmul.n_inner;
    case IR_STEP_MAP:
    case IR_STEP_BINCOUNT:
    case IR_STEP_SCATTER:
    case IR_STEP_NONZERO:
    case IR_STEP_SEARCH:
        break;
    }
    return true;
}
