/*
 * A step's form is all that the source of its kernels depends on, and so it is their key in the
 * cache. Constants, lengths, offsets and strides are left out, and reach a kernel as parameters, so
 * that one compilation serves them all. The form keeps only which axes an access moves along, and
 * whether it is dense. Any thread.
 */
#pragma once

#include <stddef.h>

#include "ir/stage.h"

/* How elements lie along the last axis. */
enum form_layout { FORM_DENSE, FORM_STRIDED, FORM_UNALIGNED };

enum {
    FORM_NONE = UINT8_MAX,            /* No node, or no access. */
    FORM_MAX_MERGED_PLAN_BYTES = 512, /* A kernel's parameters may take 32 KiB at most. */
    FORM_MAX_DIMS = IR_MAX_DIMS + 1,  /* Kernels need an axis to walk, so one may be added. */
};

/* A node of the tree. The nodes are followed by an output for each store, whose node is args[0]. */
struct form_node {
    uint16_t axes; /* A bit for each axis that the access moves along. */
    uint8_t op, dtype, args[3];
    uint8_t access, layout;
    uint8_t has_value; /* It takes a parameter: its bits, or the code of its fault. */
};

/* It has no padding, so two forms are equal if their first form_bytes() bytes are. */
struct form {
    uint8_t kind, reducer; /* An enum ir_step_kind, and for a reduction its enum ir_reducer. */
    uint8_t n_plans;       /* How many merged jobs one launch can serve: see kernels/merged.cuh. */
    uint8_t item_bytes; /* For a step with no tree, those of input 0. Most of the rest is then 0. */
    uint8_t matrix_dtype, vector_dtype, result_dtype; /* For a product, which also has a `pack`. */
    uint8_t ndim, n_kept;                             /* A reduction keeps its first axes. */
    uint8_t pack, batch; /* A thread takes `batch` packs of `pack` elements at a time. */
    uint8_t n_accesses, n_nodes, n_outputs;
    struct form_node nodes[IR_MAX_NODES + IR_MAX_ACCESSES];
};

void form_of_step(const struct ir_step *step, struct form *form);

/* For a step with a tree: the constants and fault codes among its kernel's parameters, and the size
 * of the `tree_params` of kernels/access.cuh. Neither is ever 0. */
unsigned form_n_values(const struct form *form);
size_t form_params_bytes(const struct form *form);

static inline size_t form_bytes(const struct form *form)
{
    return offsetof(struct form, nodes) +
           ((size_t)form->n_nodes + form->n_outputs) * sizeof(struct form_node);
}

/* Whether it is a load whose address depends on no other node, so that it can be issued early. */
static inline bool form_node_is_fetched(const struct form_node *node)
{
    return node->op == IR_LOAD && node->args[0] == FORM_NONE;
}

static inline bool form_node_moves(const struct form_node *node, unsigned axis)
{
    return node->axes >> axis & 1;
}
