/* Grows trees within the limits of one step, and turns them into steps. Loop thread. */
#include "expr/plan/fuse.h"

#include <assert.h>
#include <string.h>

enum { MAX_STORES = 3 };

/* The share of a tree's two limits that the array takes up, over their common denominator. */
static size_t array_bulk(const struct array *array)
{
    return (size_t)array->n_nodes * IR_MAX_ACCESSES + (size_t)array->n_accesses * IR_MAX_NODES;
}

struct array *array_join(struct plan *plan, const gpuc_type *type, struct array *const *arrays,
                         size_t n, uint16_t *roots, struct tree_size room)
{
    for (;;) {
        struct array *joined = array_merge(plan, type, arrays, n, roots, room);
        struct array *largest = arrays[0];

        if (joined->n_nodes + room.n_nodes <= IR_MAX_NODES &&
            joined->n_accesses + room.n_accesses <= IR_MAX_ACCESSES)
            return joined;
        for (size_t i = 1; i < n; i++)
            if (array_bulk(arrays[i]) > array_bulk(largest))
                largest = arrays[i];
        array_store(plan, largest);
    }
}

/* Every array leaves room for one more access, so that it can always be stored. */
struct array *array_apply(struct plan *plan, enum ir_op op, const gpuc_type *type,
                          struct array *const *args, size_t n_args)
{
    struct ir_node node = node_new(op, type->dtype);

    if (shape_is_empty(type))
        return array_zeros(plan, type);

    struct array *array =
        array_join(plan, type, args, n_args, node.args, (struct tree_size){ 1, 1 });
    array_add_node(array, node, NULL);
    return array;
}

/* A constant is cast here and now, so that it stays a constant. */
struct array *array_cast(struct plan *plan, struct array *array, gpuc_dtype dtype)
{
    gpuc_dtype from = array->type.dtype;
    gpuc_type type = type_with_dtype(array->type, dtype);

    if (from == dtype)
        return array;
    assert(from != GPUC_RECORD);
    if (!array_is_constant(array))
        return array_apply(plan, IR_CAST, &type, &array, 1);

    union ir_scalar scalar = ir_scalar_from_bits(from, array_root(array)->bits);
    return array_constant(plan, &type, ir_scalar_convert(from, dtype, scalar));
}

struct array *array_gather(struct plan *plan, const struct array *view, struct array *offsets)
{
    struct ir_node node = node_new(IR_LOAD, view->type.dtype);
    struct array *array =
        array_join(plan, &view->type, &offsets, 1, node.args, (struct tree_size){ 1, 2 });

    array_add_node(array, node, &view->accesses[0]);
    return array;
}

struct ir_step step_over(enum ir_step_kind kind, const gpuc_type *shape)
{
    struct ir_step step = { kind, { shape->ndim } };

    memcpy(step.tree.shape, shape->shape, shape->ndim * sizeof shape->shape[0]);
    return step;
}

struct ir_store tree_add_store(struct array *joined, uint16_t node, const struct array *target)
{
    joined->accesses[joined->n_accesses] = target->accesses[0];
    return (struct ir_store){ node, joined->n_accesses++, target->type.dtype };
}

void emit_tree(struct plan *plan, struct ir_step *step, struct array *joined)
{
    struct ir_tree *tree = &step->tree;

    /* This step reports the faults of all the nodes that it evaluates in full. */
    for (size_t i = 0; i < joined->n_nodes && !joined->partial; i++)
        if (node_can_fault(&joined->nodes[i]))
            plan->checks.items[joined->nodes[i].site - 1].array = NULL;

    tree->ndim = shape_simplify(tree->shape, tree->ndim, joined->accesses, joined->n_accesses);
    if (step->kind == IR_STEP_MAP)
        tree->ndim = shape_tile(tree->shape, tree->ndim, joined->accesses, joined->n_accesses);
    tree->n_nodes = joined->n_nodes;
    tree->nodes = joined->nodes;
    tree->n_accesses = joined->n_accesses;
    tree->accesses = joined->accesses;
    /* Only after merging can the reduced axes be counted. The store stays still along them. */
    if (step->kind == IR_STEP_REDUCE) {
        const int64_t *strides = tree->accesses[tree->stores[0].access].strides;

        for (uint32_t axis = 0; axis < tree->ndim; axis++)
            step->reduce.n_axes += strides[axis] == 0;
    }
    plan_add_step(plan, step);
}

/*
 * A plain copy moves unsigned words, along one more axis. That keeps every bit, moves records, and
 * lets one kernel serve many types.
 */
static void copy_as_words(struct ir_tree *tree, struct array *joined, struct ir_store *store)
{
    uint64_t item_bytes = type_item_bytes(&joined->type);
    uint64_t word_bytes = min_u64(item_bytes & -item_bytes, sizeof(uint64_t));
    struct ir_node *load = &joined->nodes[store->node];

    load->dtype = store->dtype = dtype_of_size(DTYPE_UNSIGNED, word_bytes);
    joined->accesses[load->access].strides[tree->ndim] = (int64_t)word_bytes;
    joined->accesses[store->access].strides[tree->ndim] = (int64_t)word_bytes;
    tree->shape[tree->ndim++] = item_bytes / word_bytes;
}

void emit_stores(struct plan *plan, struct array *const *values, struct array *const *targets,
                 size_t n)
{
    const gpuc_type *type = &targets[0]->type;
    uint16_t roots[MAX_STORES];

    assert(n <= MAX_STORES);
    if (shape_is_empty(type))
        return;

    struct array *joined =
        array_join(plan, type, values, n, roots, (struct tree_size){ 0, (uint16_t)n });
    struct ir_store *stores = plan_alloc(plan, n * sizeof *stores);
    struct ir_step step = step_over(IR_STEP_MAP, type);

    for (size_t i = 0; i < n; i++)
        stores[i] = tree_add_store(joined, roots[i], targets[i]);
    if (n == 1 && joined->nodes[roots[0]].op == IR_LOAD && type->dtype != GPUC_BOOL)
        copy_as_words(&step.tree, joined, stores);
    step.tree.n_stores = (uint16_t)n;
    step.tree.stores = stores;
    emit_tree(plan, &step, joined);
}

void emit_scatter(struct plan *plan, struct array *value, const struct ir_access *access,
                  struct array *offsets)
{
    const gpuc_type *type = &value->type;
    uint16_t roots[2];
    struct array *joined = array_join(plan, type, (struct array *[]){ value, offsets }, 2, roots,
                                      (struct tree_size){ 0, 1 });
    struct ir_store *stores = plan_alloc(plan, 2 * sizeof *stores);
    struct ir_step step = step_over(IR_STEP_SCATTER, type);

    joined->accesses[joined->n_accesses] = *access;
    stores[0] = (struct ir_store){ roots[0], joined->n_accesses++, type->dtype };
    stores[1] = (struct ir_store){ roots[1], IR_NONE, GPUC_I64 };
    if (joined->nodes[roots[0]].op == IR_LOAD && type->dtype != GPUC_BOOL)
        copy_as_words(&step.tree, joined, stores);
    step.tree.n_stores = 2;
    step.tree.stores = stores;
    emit_tree(plan, &step, joined);
}

void array_store(struct plan *plan, struct array *array)
{
    struct array *stored = array_allocate(plan, &array->type);

    emit_stores(plan, &array, &stored, 1);
    stored->count = array->count;
    stored->places = array->places;
    *array = *stored;
}

void array_prepare_reuse(struct plan *plan, struct array *array)
{
    bool just_loads = array->n_nodes == 1 || (array->n_nodes == 2 && array->nodes[1].op == IR_CAST);

    if (array->n_accesses == 0)
        return;

    uint16_t buffer = array->accesses[0].buffer;
    if (!just_loads || (buffer != IR_NONE && plan->buffers.items[buffer].in_host_memory))
        array_store(plan, array);
}

struct ir_span array_span(struct plan *plan, struct array *array)
{
    const struct virtual_buffer *buffer =
        array_is_dense(plan, array) ? &plan->buffers.items[array->accesses[0].buffer] : NULL;

    /* A client's true bool may be any byte but 0, and only a tree's load turns that into 1. */
    if (!buffer || buffer->may_change || (array->type.dtype == GPUC_BOOL && !buffer->clean_bools))
        array_store(plan, array);
    return (struct ir_span){ array->accesses[0].buffer, array->type.dtype,
                             (uint64_t)array->accesses[0].offset, type_items(&array->type) };
}
