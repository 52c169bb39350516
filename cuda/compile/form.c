#include "compile/form.h"

#include <string.h>

#include "ir/merging.h"
#include "ir/ops.h"
#include "kernels/plan.h"
#include "wire/type.h"

/* The most that a thread should take on at once. */
struct unroll_limits {
    unsigned streamed_bytes; /* With this much being loaded by each thread, the memory is busy. */
    unsigned n_packs, n_elements;
};

static const struct unroll_limits map_limits = { 32, 4, 16 };
static const struct unroll_limits fold_limits = { 64, 8, 32 };

enum {
    FETCHED_BYTES_LIMIT = 96,    /* Fetched elements wait in registers, which are few. */
    UNROLLED_WEIGHT_LIMIT = 400, /* Past this the kernel is slow to compile, and no faster. */
    HEAVY_NODE_WEIGHT = 24,      /* A weight is roughly a number of instructions. */
};

static uint8_t form_index(uint16_t index)
{
    return index == IR_NONE ? FORM_NONE : (uint8_t)index;
}

/* Records what the kernel must know of access `index`, which belongs to the node. */
static void form_classify(const struct form *form, const struct ir_tree *tree, uint16_t index,
                          struct form_node *node)
{
    const struct ir_access *access = &tree->accesses[index];

    node->access = (uint8_t)index;
    for (unsigned axis = 0; axis < tree->ndim; axis++)
        if (access->strides[axis])
            node->axes |= (uint16_t)(1U << axis);

    unsigned last = form->ndim - 1U;
    bool in_memory = node->op != IR_IOTA;
    if (in_memory && access->unaligned)
        node->layout = FORM_UNALIGNED;
    else if (in_memory && form_node_moves(node, last) &&
             access->strides[last] == (int64_t)dtype_bytes(node->dtype))
        node->layout = FORM_DENSE;
    else
        node->layout = FORM_STRIDED;
}

static void form_add_node(struct form *form, const struct ir_tree *tree, const struct ir_node *from)
{
    struct form_node *node = &form->nodes[form->n_nodes++];

    *node = (struct form_node){
        .op = (uint8_t)from->op,
        .dtype = (uint8_t)from->dtype,
        .args = { form_index(from->args[0]), form_index(from->args[1]), form_index(from->args[2]) },
        .access = FORM_NONE,
        .has_value = from->op == IR_CONSTANT || from->op == IR_INDEX ||
                     (from->op == IR_POWER && !dtype_is_float(from->dtype)),
    };
    if (from->op == IR_LOAD || from->op == IR_IOTA)
        form_classify(form, tree, from->access, node);
}

static void form_add_output(struct form *form, const struct ir_tree *tree, struct ir_store store)
{
    struct form_node *output = &form->nodes[form->n_nodes + form->n_outputs++];

    *output = (struct form_node){
        .op = IR_OP_COUNT,
        .dtype = (uint8_t)store.dtype,
        .args = { (uint8_t)store.node, FORM_NONE, FORM_NONE },
        .access = FORM_NONE,
    };
    if (store.access != IR_NONE)
        form_classify(form, tree, store.access, output);
}

/* What it takes a thread to evaluate the tree at one point. */
struct element_load {
    unsigned weight;
    unsigned fetched_bytes;
    unsigned
        streamed_bytes;    /* Those from the largest operands. The rest are likely to be cached. */
    unsigned widest_bytes; /* The widest element that is streamed or stored densely. */
};

static struct element_load form_element_load(const struct form *form)
{
    struct element_load each = { 0 };
    int most_axes = 0;

    for (unsigned i = 0; i < form->n_nodes; i++)
        if (form_node_is_fetched(&form->nodes[i]) &&
            __builtin_popcount(form->nodes[i].axes) > most_axes)
            most_axes = __builtin_popcount(form->nodes[i].axes);

    for (unsigned i = 0; i < form->n_nodes + form->n_outputs; i++) {
        const struct form_node *node = &form->nodes[i];
        unsigned size = (unsigned)dtype_bytes(node->dtype);
        bool fetched = form_node_is_fetched(node) && form_node_moves(node, form->ndim - 1U);
        bool streamed = fetched && __builtin_popcount(node->axes) == most_axes;
        bool stored = i >= form->n_nodes && node->access != FORM_NONE;

        if (i < form->n_nodes && ir_op_info(node->op)->effort != IR_EFFORT_CHEAP)
            each.weight += HEAVY_NODE_WEIGHT;
        else
            each.weight += node->op != IR_CONSTANT;
        each.fetched_bytes += fetched ? size : 0;
        each.streamed_bytes += streamed ? size : 0;
        if ((streamed || stored) && node->layout == FORM_DENSE && size > each.widest_bytes)
            each.widest_bytes = size;
    }
    return each;
}

/* A pack fills the widest load that the card has, and a batch is as many as the limits allow. */
static void form_choose_unrolling(struct form *form, const struct unroll_limits *limits)
{
    struct element_load each = form_element_load(form);
    uint64_t n_elements =
        min_u64(limits->n_elements, UNROLLED_WEIGHT_LIMIT / max_u64(each.weight, 1));
    uint64_t pack = each.widest_bytes ? WIDEST_ACCESS_BYTES / each.widest_bytes : 1;

    if (each.fetched_bytes)
        n_elements = min_u64(n_elements, FETCHED_BYTES_LIMIT / each.fetched_bytes);
    if (each.streamed_bytes)
        n_elements =
            min_u64(n_elements, max_u64(limits->streamed_bytes / each.streamed_bytes, pack));
    while (pack > 1 && pack > n_elements)
        pack /= 2;

    form->pack = (uint8_t)pack;
    form->batch = (uint8_t)max_u64(min_u64(n_elements / pack, limits->n_packs), 1);
}

unsigned form_n_values(const struct form *form)
{
    unsigned n_values = 0;

    for (unsigned i = 0; i < form->n_nodes; i++)
        n_values += form->nodes[i].has_value;
    return n_values ? n_values : 1;
}

size_t form_params_bytes(const struct form *form)
{
    size_t n_words = max_u64(form->n_accesses, 1) * (1U + form->ndim) + form_n_values(form);

    return sizeof(struct tree_plan) + form->ndim * sizeof(struct divisor) +
           n_words * sizeof(uint64_t);
}

void form_of_step(const struct ir_step *step, struct form *form)
{
    const struct ir_tree *tree = &step->tree;
    uint32_t n_walked = tree->ndim; /* The last axes, which the threads of one result go along. */

    memset(form, 0, offsetof(struct form, nodes));
    form->kind = (uint8_t)step->kind;
    form->n_plans = step->mergeable ? IR_MAX_MERGED : 1;
    if (step->kind == IR_STEP_PRODUCT || step->kind == IR_STEP_MATMUL) {
        form->matrix_dtype = (uint8_t)step->inputs[0].dtype;
        form->vector_dtype = (uint8_t)step->inputs[1].dtype;
        form->result_dtype = (uint8_t)step->outputs[0].dtype;
        form->pack = step->kind == IR_STEP_PRODUCT ? (uint8_t)step->product.pack : 1;
        form->n_plans = IR_MAX_MERGED;
        return;
    }
    if (tree->n_nodes == 0) {
        form->item_bytes = (uint8_t)dtype_bytes(step->inputs[0].dtype);
        return;
    }
    if (step->kind == IR_STEP_REDUCE) {
        form->reducer = (uint8_t)step->reduce.reducer;
        n_walked = step->reduce.n_axes;
    }

    form->n_kept = (uint8_t)(tree->ndim - n_walked);
    form->ndim = (uint8_t)(tree->ndim + (n_walked == 0));
    form->n_accesses = (uint8_t)tree->n_accesses;
    for (unsigned i = 0; i < tree->n_nodes; i++)
        form_add_node(form, tree, &tree->nodes[i]);
    for (unsigned i = 0; i < tree->n_stores; i++)
        form_add_output(form, tree, tree->stores[i]);
    if (form_params_bytes(form) > FORM_MAX_MERGED_PLAN_BYTES)
        form->n_plans = 1;

    bool maps = step->kind == IR_STEP_MAP || step->kind == IR_STEP_SCATTER;
    if (n_walked == 0)
        form->pack = form->batch = 1;
    else
        form_choose_unrolling(form, maps ? &map_limits : &fold_limits);
}
