/*
 * A lazy array is a typed tree (ir/tree.h) that says how to compute each of its elements. This file
 * makes the leaves and combines trees, and emits no steps. Loop thread.
 */
#pragma once

#include "expr/plan/shape.h"
#include "ir/scalar.h"

/*
 * An array's elements never change, but its tree may be replaced by a cheaper one, such as a load
 * from where it has been stored. An empty array is always a constant, so it needs no buffer.
 */
struct array {
    gpuc_type type;
    struct ir_node *nodes;      /* The last is the root. The root of records is a load. */
    struct ir_access *accesses; /* One for each load or iota, in their order. */
    uint16_t n_nodes, n_accesses;
    bool partial; /* It skips elements of a node that can fault, so it does not check that node. */
    size_t seen_in_stage;         /* The last stage whose closing has marked its buffers. */
    struct array *count, *places; /* For a mask: how many items are true, and where, once known. */
};

struct tree_size {
    uint16_t n_nodes, n_accesses;
};

#define ARRAY_TEXT(array) (type_text(&(array)->type).text)

static inline const struct ir_node *array_root(const struct array *array)
{
    return &array->nodes[array->n_nodes - 1];
}

static inline bool array_is_empty(const struct array *array)
{
    return shape_is_empty(&array->type);
}

static inline bool array_is_constant(const struct array *array)
{
    return array_root(array)->op == IR_CONSTANT;
}

/* Whether its elements lie in a buffer, at any strides. */
static inline bool array_is_view(const struct array *array)
{
    return array->n_nodes == 1 && array->nodes[0].op == IR_LOAD;
}

/* A constant's `site` is only its serial number. */
static inline bool node_can_fault(const struct ir_node *node)
{
    return node->site && node->op != IR_CONSTANT;
}

bool array_can_fault(const struct array *array);
bool array_is_dense(const struct plan *plan, const struct array *array); /* And on the device. */
bool array_same_items(struct plan *plan, const struct array *a, const struct array *b);
bool access_equal(const struct ir_access *a, const struct ir_access *b);

/* The buffer that holds the array densely from its start, or NULL. */
const struct virtual_buffer *array_holder(const struct plan *plan, const struct array *array);

struct array *array_constant(struct plan *plan, const gpuc_type *type, union ir_scalar scalar);
struct array *array_zeros(struct plan *plan, const gpuc_type *type); /* Or any empty array. */
struct array *array_scalar(struct plan *plan, gpuc_dtype dtype, union ir_scalar scalar);
struct array *array_iota(struct plan *plan, uint64_t length); /* 0, 1, 2 and so on, as i64. */

/* Dense arrays: one at the start of a buffer, and one in a new buffer, for a step to fill. */
struct array *array_in_buffer(struct plan *plan, const gpuc_type *type, uint16_t buffer);
struct array *array_allocate(struct plan *plan, const gpuc_type *type);

/* A copy of the tree under a new type, for the caller to adjust. */
struct array *array_clone(struct plan *plan, const struct array *array, const gpuc_type *type);

/*
 * One tree that holds all the arrays, broadcast to the type's shape, with their common nodes shared
 * and with `room` for more. Their roots go in `roots`. The tree may be too large for a step.
 */
struct array *array_merge(struct plan *plan, const gpuc_type *type, struct array *const *arrays,
                          size_t n, uint16_t *roots, struct tree_size room);

struct ir_node node_new(enum ir_op op, gpuc_dtype dtype); /* It has no arguments yet. */

/* Add a node, and its access if it has one, unless an equal one is there. Returns its number. */
uint16_t array_add_node(struct array *array, struct ir_node node, const struct ir_access *access);
