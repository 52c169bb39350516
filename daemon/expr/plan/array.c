/*
 * Builds the trees of lazy arrays. An access always has a stride of 0 along an axis of length 1 and
 * past the last axis. So broadcasting only shifts strides, and equal loads have equal accesses.
 * Loop thread.
 */
#include "expr/plan/array.h"

#include <assert.h>
#include <string.h>

#include "wire/limits.h"

bool array_can_fault(const struct array *array)
{
    for (size_t i = 0; i < array->n_nodes; i++)
        if (node_can_fault(&array->nodes[i]))
            return true;
    return false;
}

bool array_is_dense(const struct plan *plan, const struct array *array)
{
    if (!array_is_view(array))
        return false;

    const struct ir_access *access = &array->accesses[0];
    const struct virtual_buffer *buffer = &plan->buffers.items[access->buffer];
    uint64_t stride = type_item_bytes(&array->type);

    for (uint32_t axis = array->type.ndim; axis-- > 0; stride *= array->type.shape[axis])
        if (array->type.shape[axis] > 1 && access->strides[axis] != (int64_t)stride)
            return false;
    return !access->unaligned && !buffer->in_host_memory;
}

const struct virtual_buffer *array_holder(const struct plan *plan, const struct array *array)
{
    bool held = array_is_dense(plan, array) && array->accesses[0].offset == 0;

    return held ? &plan->buffers.items[array->accesses[0].buffer] : NULL;
}

bool array_same_items(struct plan *plan, const struct array *a, const struct array *b)
{
    if (a->type.dtype != GPUC_RECORD || b->type.dtype != GPUC_RECORD)
        return a->type.dtype == b->type.dtype;
    if (a->type.record == b->type.record)
        return true;
    plan_charge(plan, a->type.record->n_fields * (sizeof(gpuc_field) + WIRE_NAME_BYTES));
    return type_same_items(&a->type, &b->type);
}

bool access_equal(const struct ir_access *a, const struct ir_access *b)
{
    return a->buffer == b->buffer && a->offset == b->offset && a->unaligned == b->unaligned &&
           memcmp(a->strides, b->strides, sizeof a->strides) == 0;
}

static struct array *array_new(struct plan *plan, const gpuc_type *type, struct tree_size room)
{
    shape_check_size(plan, type);

    struct array *array = plan_alloc(plan, sizeof *array + room.n_nodes * sizeof *array->nodes +
                                               room.n_accesses * sizeof *array->accesses);
    struct ir_node *nodes = (struct ir_node *)(array + 1);
    *array = (struct array){ *type, nodes, (struct ir_access *)(nodes + room.n_nodes) };
    return array;
}

struct ir_node node_new(enum ir_op op, gpuc_dtype dtype)
{
    return (struct ir_node){ op, dtype, { IR_NONE, IR_NONE, IR_NONE }, IR_NONE };
}

/*
 * Constants are told apart by their sites and not by their bits. Otherwise a tree's form, and with
 * it the kernel, would depend on their values.
 */
uint16_t array_add_node(struct array *array, struct ir_node node, const struct ir_access *access)
{
    size_t first = 0;

    /* An equal node would come after its arguments. */
    for (size_t i = 0; i < ARRAY_LEN(node.args) && node.args[i] != IR_NONE; i++)
        first = max_u64(first, node.args[i] + 1U);
    for (size_t i = first; i < array->n_nodes; i++) {
        const struct ir_node *old = &array->nodes[i];

        if (old->site == node.site && old->op == node.op && old->dtype == node.dtype &&
            memcmp(old->args, node.args, sizeof node.args) == 0 &&
            (!access || access_equal(&array->accesses[old->access], access)))
            return (uint16_t)i;
    }
    if (access) {
        node.access = array->n_accesses++;
        array->accesses[node.access] = *access;
    }
    array->nodes[array->n_nodes] = node;
    return array->n_nodes++;
}

/* Adds a whole tree, broadcast to the array's shape. Returns the number of its root. */
static uint16_t add_tree(struct array *array, const struct array *tree)
{
    uint32_t shift = array->type.ndim - tree->type.ndim;
    uint16_t places[IR_MAX_NODES];
    uint16_t root = IR_NONE;

    for (size_t i = 0; i < tree->n_nodes; i++) {
        struct ir_node node = tree->nodes[i];
        struct ir_access access;

        for (size_t k = 0; k < ARRAY_LEN(node.args) && node.args[k] != IR_NONE; k++)
            node.args[k] = places[node.args[k]];
        if (node.access != IR_NONE) {
            const struct ir_access *old = &tree->accesses[node.access];

            access = (struct ir_access){ old->buffer, old->unaligned, old->offset };
            memcpy(access.strides + shift, old->strides, tree->type.ndim * sizeof(int64_t));
        }
        root = places[i] = array_add_node(array, node, node.access == IR_NONE ? NULL : &access);
    }
    array->partial |= tree->partial;
    return root;
}

struct array *array_merge(struct plan *plan, const gpuc_type *type, struct array *const *arrays,
                          size_t n, uint16_t *roots, struct tree_size room)
{
    for (size_t i = 0; i < n; i++) {
        room.n_nodes += arrays[i]->n_nodes;
        room.n_accesses += arrays[i]->n_accesses;
    }

    struct array *merged = array_new(plan, type, room);
    for (size_t i = 0; i < n; i++)
        roots[i] = add_tree(merged, arrays[i]);
    return merged;
}

struct array *array_constant(struct plan *plan, const gpuc_type *type, union ir_scalar scalar)
{
    struct array *array = array_new(plan, type, (struct tree_size){ 1, 0 });
    struct ir_node node = node_new(IR_CONSTANT, type->dtype);

    node.bits = ir_scalar_to_bits(type->dtype, scalar);
    node.site = ++plan->n_constants;
    array_add_node(array, node, NULL);
    return array;
}

struct array *array_zeros(struct plan *plan, const gpuc_type *type)
{
    return array_constant(plan, type, (union ir_scalar){ 0 });
}

struct array *array_scalar(struct plan *plan, gpuc_dtype dtype, union ir_scalar scalar)
{
    return array_constant(plan, &(gpuc_type){ dtype }, scalar);
}

/* A load or an iota whose access goes through the elements in C order. */
static struct array *array_dense(struct plan *plan, const gpuc_type *type, enum ir_op op,
                                 uint16_t buffer)
{
    struct array *array = array_new(plan, type, (struct tree_size){ 1, 1 });
    struct ir_access access = { buffer };
    uint64_t stride = op == IR_IOTA ? 1 : type_item_bytes(type);

    for (uint32_t axis = type->ndim; axis-- > 0; stride *= type->shape[axis])
        access.strides[axis] = type->shape[axis] == 1 ? 0 : (int64_t)stride;
    array_add_node(array, node_new(op, type->dtype), &access);
    return array;
}

struct array *array_iota(struct plan *plan, uint64_t length)
{
    gpuc_type type = type_of_vector(GPUC_I64, length);

    if (length == 0)
        return array_zeros(plan, &type);
    return array_dense(plan, &type, IR_IOTA, IR_NONE);
}

struct array *array_in_buffer(struct plan *plan, const gpuc_type *type, uint16_t buffer)
{
    return array_dense(plan, type, IR_LOAD, buffer);
}

struct array *array_allocate(struct plan *plan, const gpuc_type *type)
{
    struct array *array = array_in_buffer(plan, type, IR_NONE);

    assert(!array_is_empty(array));
    array->accesses[0].buffer = plan_add_buffer(plan, type_bytes(type), NO_SYMBOL);
    plan->buffers.items[array->accesses[0].buffer].clean_bools = type->dtype == GPUC_BOOL;
    return array;
}

struct array *array_clone(struct plan *plan, const struct array *array, const gpuc_type *type)
{
    struct array *clone =
        array_new(plan, type, (struct tree_size){ array->n_nodes, array->n_accesses });

    clone->n_nodes = array->n_nodes;
    clone->n_accesses = array->n_accesses;
    clone->partial = array->partial;
    memcpy(clone->nodes, array->nodes, array->n_nodes * sizeof *array->nodes);
    memcpy(clone->accesses, array->accesses, array->n_accesses * sizeof *array->accesses);
    return clone;
}
