/*
 * A step is one pass over memory, and the unit that a backend knows how to run. This file has the
 * table of the kinds of step. Plain data, which any thread may read.
 *
 * A step reaches memory in two ways only: through the accesses of its tree, if it has one, and
 * through its inputs and outputs, which are dense. So code that only needs to know which buffers a
 * step touches can ignore its kind.
 */
#pragma once

#include "ir/tree.h"

/* clang-format off */
/*
 * A row is STEP(ID, name, measure, weight). The cpu backend must define `interp_name`, and the cuda
 * backend `launcher_name`, or the daemon does not link. The step costs `weight` for each unit of
 * its `measure` (see cost.c). A step with a tree is measured in POINTS, and pays for its nodes too.
 *
 * MAP       Does each of the tree's stores at each point.
 * REDUCE    Folds the node of the tree's one store: see struct ir_reduce.
 * BINCOUNT  Zeroes output 0. The tree's stores have no access: the first gives a bin (i64), and the
 *           second, if there is one, a weight (f64). At each point the step adds the weight, or
 *           else 1 (i64), to that item of the output, unless there is no such item. Its cost allows
 *           for every thread adding to one bin.
 * SCATTER   At each point, does the tree's first store, moved by as many bytes (i64) as the second
 *           gives, which has no access. It skips a point where that is IR_SKIP. Points come in any
 *           order, so those that reach one place must store the same bits there.
 * PRODUCT   Output 0 gets input 0, a tall matrix, times each of the vectors in input 1, which is
 *           aligned as a new buffer is. They are f32, or of the matrix's type if that is f16 or bf16.
 *           Runs of up to 128 products may be summed in f32, and the runs are summed in f64. Each
 *           item of the matrix is read once.
 * MATMUL    Output 0 gets the matrices of input 0 times those of input 1: see struct ir_matmul. All
 *           are floats of one type. Products are summed in any order, in f32 or wider.
 * SCAN      Output 0 gets the running sum, product, minimum or maximum of each row of input 0, which
 *           is i64, u64, f32 or f64. If there is an input 1, it has a bool for each item, and the
 *           scan starts afresh at each true one, and not at each row.
 * SORT      Sorts each row of input 0. Output 0 gets the values, and output 1 their indices (i64)
 *           within the row; either may be absent. The sort is stable in both directions, puts NaNs
 *           last, holds the two zeros equal, and keeps each item's bits.
 * TOPK      A SORT whose outputs hold only the start of each row.
 * NONZERO   Output 1 gets the indices (i64) of the true items of input 0, which is one row of
 *           bools. They have been counted beforehand.
 * SEARCH    Output 0 gets the place (i64) of each item of input 1 in input 0, which is sorted with
 *           NaNs last.
 */
#define IR_STEPS(STEP)                    \
    STEP(MAP,      map,      POINTS, 0)   \
    STEP(REDUCE,   reduce,   POINTS, 0)   \
    STEP(BINCOUNT, bincount, POINTS, 128) \
    STEP(SCATTER,  scatter,  POINTS, 8)   \
    STEP(PRODUCT,  product,  ITEMS,  5)   \
    STEP(MATMUL,   matmul,   TERMS,  1)   \
    STEP(SCAN,     scan,     ITEMS,  4)   \
    STEP(SORT,     sort,     BYTES,  16)  \
    STEP(TOPK,     topk,     BYTES,  16)  \
    STEP(NONZERO,  nonzero,  ITEMS,  4)   \
    STEP(SEARCH,   search,   PROBES, 8)
/* clang-format on */

#define IR_STEP_ENUMERATOR(id, ...) IR_STEP_##id,
enum ir_step_kind { IR_STEPS(IR_STEP_ENUMERATOR) };

#define IR_SKIP INT64_MIN

enum ir_reducer {
    IR_SUM,
    IR_PROD,
    IR_MIN,
    IR_MAX,
    IR_ARGMIN,
    IR_ARGMAX,
    IR_MEAN_SQUARE,      /* The sum of the squares, over `divisor`. */
    IR_ROOT_MEAN_SQUARE, /* Its root, which is the Euclidean norm if `divisor` is 1. */
};

/*
 * Folds the node of the tree's one store over the last `n_axes` axes, perhaps none, along which the
 * store's strides are 0. The result is cast to the store's type.
 *
 * Sums and products take i64, u64 or a float. Floats accumulate in f64, but for short runs of
 * narrower ones, which may be folded in f32 first; the order depends on the shape and the device
 * alone. A sum starts from +0. Min and max take any type, and pass NaN on. Argmin and argmax give
 * the first such place in C order, and a NaN wins. `m @ q` is a sum over the last axis, unless
 * it suits a PRODUCT.
 *
 * The mean squares take f32 or f64. Very large or very small items are scaled by a power of two
 * before they are squared, so nothing overflows or underflows unless the result itself does.
 */
struct ir_reduce {
    enum ir_reducer reducer;
    uint32_t n_axes;
    double divisor; /* Of a mean square. A parameter, and no part of the step's form. */
};

/* For a step that works on rows. Its input and its outputs all have this many. */
struct ir_rows {
    uint64_t n_rows;
    bool descending;
    enum ir_reducer scan; /* IR_SUM, IR_PROD, IR_MIN or IR_MAX. */
};

struct ir_product {
    unsigned pack;      /* Each row is aligned to this many items: 4, 8 or 16 bytes. */
    unsigned n_vectors; /* With those of the jobs that are merged, at most IR_MAX_MERGED. */
};

/* An input that has just one matrix gives it to every product. */
struct ir_matmul {
    uint64_t n_products, n_rows, n_inner, n_columns;
    bool by_columns[2]; /* The matrices of this input lie transposed. */
};

/* Dense, aligned items from byte `offset` of a buffer. A span with no items is absent. */
struct ir_span {
    uint16_t buffer;
    gpuc_dtype dtype;
    uint64_t offset, n_items;
};

enum { IR_MAX_SPANS = 2 };

struct ir_step {
    enum ir_step_kind kind;
    struct ir_tree tree; /* It has no nodes if the step has no tree. */
    struct ir_span inputs[IR_MAX_SPANS];
    struct ir_span outputs[IR_MAX_SPANS]; /* They overlap nothing. */
    union {
        struct ir_reduce reduce;
        struct ir_rows rows;
        struct ir_product product;
        struct ir_matmul matmul;
        bool search_right; /* A search gives the place after any equal items, and not before. */
    };
    bool mergeable; /* It may run as one with the alike steps of other stages: see merging.h. */
};

/* These two are for a step that works on rows: the items in each row of its input and outputs. */
static inline uint64_t ir_row_length(const struct ir_step *step)
{
    return step->inputs[0].n_items / step->rows.n_rows;
}

static inline uint64_t ir_row_results(const struct ir_step *step)
{
    return step->outputs[step->outputs[0].n_items ? 0 : 1].n_items / step->rows.n_rows;
}

/* How many items apart the neighbours are in one input of a MATMUL, along each axis. */
struct ir_matrix_strides {
    uint64_t matrix, row, column;
};

static inline struct ir_matrix_strides ir_matmul_strides(const struct ir_step *step, int input)
{
    const struct ir_matmul *shape = &step->matmul;
    uint64_t n_rows = input ? shape->n_inner : shape->n_rows;
    uint64_t n_columns = input ? shape->n_columns : shape->n_inner;
    uint64_t matrix = step->inputs[input].n_items > n_rows * n_columns ? n_rows * n_columns : 0;

    if (shape->by_columns[input])
        return (struct ir_matrix_strides){ matrix, 1, n_rows };
    return (struct ir_matrix_strides){ matrix, n_columns, 1 };
}
