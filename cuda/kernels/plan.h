/* What the host passes to the generated kernels. This is compiled as C, and by NVRTC. */
#pragma once

#include "kernels/order.h"

enum {
    BLOCK_BITS = 8,
    BLOCK_THREADS = 1 << BLOCK_BITS,
    WARP_BITS = 5,
    WARP_THREADS = 1 << WARP_BITS,
    WIDEST_ACCESS_BYTES = 16,
    PARTIAL_BYTES = 16, /* The room for one block's share of one result of a reduction. */
    PRODUCT_THREADS = 128,
    PRODUCT_TOTALS_STRIDE = WARP_THREADS + 2, /* The padding spreads them over the banks. */
    MATMUL_TILE = 64,                         /* A block computes a square of this many rows. */
    TOPK_THREADS = 1024,
    TOPK_MAX_K = TOPK_THREADS / 2,
    NANS_MAX_TILES = 8192,
    NANS_BYTES = 8 * (2 + NANS_MAX_TILES),
};

/* For n below 2^63, n / value is (the high half of n * magic, plus n) >> shift. */
struct divisor {
    uint64_t value, magic, shift;
};

/*
 * Several lanes share each output of a reduction. A thread's lane is the `lane_bits` bits of its
 * index from `lane_shift` up, which are the lowest or the highest; the rest pick its output.
 */
struct fold_plan {
    uint64_t n_outputs;
    uint32_t lane_shift, lane_bits;
    uint64_t partials; /* The address of each block's totals, when several share an output. */
    uint64_t tickets;  /* A u32 for each column of the grid: zero before and after the kernel. */
    double divisor;    /* A mean square is its sum divided by this. */
};

struct bins_plan {
    uint64_t out, n_bins;
};

/*
 * The head of a tree kernel's parameters. Threads walk all the axes, or those that a reduction
 * folds, in packs of consecutive elements along the last.
 */
struct tree_plan {
    uint64_t report;      /* The address of the stage's report. */
    uint64_t end_flag;    /* The address of a u32 for announce_end, or 0. */
    uint64_t n_packs;     /* In all, or for each output of a reduction. */
    uint64_t last_length; /* The length of the last axis, in elements. */
    uint64_t aligned;     /* Every whole pack that is dense can be loaded in one piece. */
    union {
        struct fold_plan fold;
        struct bins_plan bins;
    };
};

/* One for each vector of each merged job. They differ only in `vector` and `out`. */
struct product_plan {
    uint64_t matrix, vector, out; /* Addresses. */
    uint64_t n_rows, n_columns;
    uint32_t n_vectors;
};

/* An input of a product of matrices. The strides count items. */
struct matmul_input {
    uint64_t address, matrix_stride;
    uint64_t outer_stride, inner_stride; /* The inner axis is the one that is summed. */
    uint64_t n_outer;
};

struct matmul_plan {
    struct matmul_input left, right;
    uint64_t out, n_inner;
};

struct rows_plan {
    struct order order;
    uint64_t in, values, indices;  /* Addresses; 0 for an output that is absent. */
    uint64_t n_rows, n_columns, k; /* Each row has `k` results. */
    uint64_t scratch; /* Tags (u64 each: row << column_bits | column), tiles' bests, or NaNs. */
    uint64_t n_tiles; /* In a row; 0 if it is not cut into tiles. */
    uint32_t column_bits, tile_bits;
};

struct search_plan {
    struct order order;
    uint64_t sorted, needles, indices;
    uint64_t n_sorted, n_needles;
    uint64_t right;
};
