/*
 * The typed tree: an expression that is evaluated once at each point of an index space. Views,
 * broadcasting and record fields are all strides here, so a tree knows only scalar types. Plain
 * data, which any thread may read.
 */
#pragma once

#include <stdbool.h>

#include "gpuclient.h"

enum {
    IR_MAX_DIMS = GPUC_MAX_DIMS + 1, /* A whole record moves as a further axis of words. */
    IR_MAX_NODES = 128,              /* In one tree; the planner splits a larger expression. */
    IR_MAX_ACCESSES = 24,            /* Likewise: loads, iotas and stores together. */
    IR_NONE = UINT16_MAX,            /* No node, or no buffer. */
};

enum ir_op {
    /* The element at `access`, moved by args[0] bytes (i64) unless that is IR_NONE: a gather. */
    IR_LOAD,
    /* `bits`, as it would lie in memory. It is a parameter, and no part of the tree's form. */
    IR_CONSTANT,
    /* The offset of `access` at this point, as an i64. It has no buffer. */
    IR_IOTA,
    /*
     * args[0] (i64 or u64) as an index into args[1] (i64, at least 1) items; a negative one counts
     * from the end. Gives an i64. Out of range it reports IR_FAULT_INDEX and gives 0.
     */
    IR_INDEX,
    /*
     * args[0] in this node's type, with one rounding. Integers wrap. A float becomes an integer by
     * truncation, saturating, and NaN becomes 0. Anything but zero is true.
     */
    IR_CAST,
    /* args[0] (bool) ? args[1] : args[2]. Both sides are evaluated, faults and all. */
    IR_WHERE,
#define IR_OP(id, ...) IR_##id,
#include "ir/ops.def"
#undef IR_OP
    IR_OP_COUNT
};

/* The byte at offset + the sum of coordinate * stride, within one of the stage's buffers. */
struct ir_access {
    uint16_t buffer;
    bool unaligned; /* Elements may lie at any byte, as a packed record's do. */
    int64_t offset;
    int64_t strides[IR_MAX_DIMS];
};

/* A loaded bool is true unless its byte is 0; a stored one is 0 or 1. */
struct ir_node {
    enum ir_op op;
    gpuc_dtype dtype;
    uint16_t args[3]; /* Earlier nodes, then IR_NONE. */
    uint16_t access;
    uint64_t bits;
    uint32_t site; /* Goes into the report of a fault. A parameter, like `bits`. */
};

struct ir_store {
    uint16_t node;
    uint16_t access;
    gpuc_dtype dtype; /* The node's own, except for a reduction's result. */
};

/*
 * The planner has dropped axes of length 1 and merged those that every access steps through evenly,
 * so dense elementwise work has one axis, and a scalar none. No length is 0. Every node is used.
 * A store overlaps no load, unless the two accesses are the same.
 */
struct ir_tree {
    uint32_t ndim;
    uint64_t shape[IR_MAX_DIMS];
    uint16_t n_nodes, n_accesses, n_stores;
    const struct ir_node *nodes;
    const struct ir_access *accesses;
    const struct ir_store *stores;
};
