/*
 * The steps that evaluate a tree: map, scatter, reduce and bincount. Each is one generated kernel.
 * This file packs what the form leaves out (addresses, lengths, strides and constants) into the
 * kernel's parameter, and chooses its grid. Device thread.
 */
#include "launch/launch.h"

#include <stdlib.h>

#include "kernels/plan.h"
#include "wire/type.h"

enum {
    /* This is several times what can run at once, so that the last blocks to finish are short. */
    FOLD_BLOCKS_PER_MULTIPROCESSOR = 64,
    BINCOUNT_BLOCKS_PER_MULTIPROCESSOR = 6,
    CACHE_LINE_LANE_BITS = 3, /* Eight lanes that load 16 bytes each read a cache line. */
    PARTIALS_PER_LANE = 128,  /* One block has to join all the partial results, so they are few. */
    N_PARTIALS = (WORKSPACE_BYTES - WORKSPACE_TICKET_BYTES) / PARTIAL_BYTES,
    N_TICKETS = WORKSPACE_TICKET_BYTES / sizeof(uint32_t),
};

/* The `tree_params` of kernels/access.cuh, whose arrays are only as long as the form needs. */
struct packed_params {
    struct tree_plan plan;
    uint64_t words[3 * FORM_MAX_DIMS + IR_MAX_ACCESSES * (1 + FORM_MAX_DIMS) + IR_MAX_NODES];
};
_Static_assert(sizeof(struct packed_params) <= 4096, "the largest parameter that every card takes");

/* A form may have one axis more than its tree, of length 1. */
static uint64_t axis_length(const struct ir_tree *tree, unsigned axis)
{
    return axis < tree->ndim ? tree->shape[axis] : 1;
}

static int64_t axis_stride(const struct ir_tree *tree, unsigned access, unsigned axis)
{
    return axis < tree->ndim ? tree->accesses[access].strides[axis] : 0;
}

static uint64_t access_base(const struct launch *launch, const struct ir_access *access)
{
    uint64_t buffer = access->buffer == IR_NONE ? 0 : launch->job->buffers[access->buffer];

    return buffer + (uint64_t)access->offset;
}

/* Appends a struct divisor, with which the kernel divides by multiplying. */
static uint64_t *write_divisor(uint64_t *words, uint64_t value)
{
    unsigned shift = log2_up(value);
    __uint128_t excess = (UINT64_C(1) << shift) - value;

    *words++ = value;
    *words++ = (uint64_t)((excess << 64) / value) + 1;
    *words++ = shift;
    return words;
}

static bool packs_are_aligned(const struct launch *launch, const struct ir_tree *tree)
{
    const struct form *form = &launch->module->form;

    for (unsigned i = 0; i < form->n_nodes; i++) {
        const struct form_node *node = &form->nodes[i];

        if (!form_node_is_fetched(node) || node->layout != FORM_DENSE)
            continue;

        uint64_t bits = access_base(launch, &tree->accesses[node->access]);
        for (unsigned axis = 0; axis + 1 < form->ndim; axis++)
            bits |= (uint64_t)axis_stride(tree, node->access, axis);
        if (bits % min_u64(form->pack * dtype_bytes(node->dtype), WIDEST_ACCESS_BYTES))
            return false;
    }
    return true;
}

/* A constant's bits, or else the fault that the node reports. */
static uint64_t node_value(const struct ir_node *node)
{
    if (node->op == IR_CONSTANT)
        return node->bits;
    return (uint64_t)node->site << 8 | (node->op == IR_INDEX ? IR_FAULT_INDEX : IR_FAULT_POWER);
}

/* Gives the number of batches: in all, or for each output of a reduction. */
static uint64_t params_init(struct packed_params *params, const struct launch *launch,
                            const struct ir_tree *tree)
{
    const struct form *form = &launch->module->form;
    uint64_t *words = params->words;

    params->plan = (struct tree_plan){
        .report = launch->job->buffers[IR_REPORT_BUFFER],
        .n_packs = 1,
        .last_length = axis_length(tree, form->ndim - 1U),
        .aligned = packs_are_aligned(launch, tree),
    };
    for (unsigned axis = 0; axis < form->ndim; axis++) {
        uint64_t length =
            divide_up(axis_length(tree, axis), axis + 1 < form->ndim ? 1 : form->pack);

        words = write_divisor(words, length);
        if (axis >= form->n_kept)
            params->plan.n_packs *= length;
    }
    for (unsigned i = 0; i < tree->n_accesses; i++) {
        *words++ = access_base(launch, &tree->accesses[i]);
        for (unsigned axis = 0; axis < form->ndim; axis++)
            *words++ = (uint64_t)axis_stride(tree, i, axis);
    }
    if (tree->n_accesses == 0)
        words += 1 + form->ndim; /* The kernel has one view even so, since no array can be empty. */
    for (unsigned i = 0; i < tree->n_nodes; i++)
        if (form->nodes[i].has_value)
            *words++ = node_value(&tree->nodes[i]);
    return divide_up(params->plan.n_packs, form->batch);
}

/* Whether neighbours in memory go to different outputs, as in a sum over axis 0. */
static bool folds_across(const struct form *form, const struct ir_tree *tree)
{
    if (form->n_kept == 0)
        return false;

    for (unsigned i = 0; i < form->n_nodes; i++) {
        if (form->nodes[i].op != IR_LOAD)
            continue;

        int64_t kept = axis_stride(tree, form->nodes[i].access, form->n_kept - 1U);
        int64_t folded = axis_stride(tree, form->nodes[i].access, form->ndim - 1U);
        if (kept && folded)
            return llabs(kept) < llabs(folded);
    }
    return false;
}

/*
 * Chooses how many threads (lanes) of a block share one output. A short fold has a lane for each
 * batch. A longer one gives each lane two to four, as long as the lanes still read whole cache
 * lines. If neighbours in memory go to different outputs, neighbouring threads must do so too.
 */
static void fold_choose_lanes(struct fold_plan *fold, const struct form *form,
                              const struct ir_tree *tree, uint64_t n_batches)
{
    unsigned bits = log2_up(n_batches);

    if (bits > CACHE_LINE_LANE_BITS)
        bits = (unsigned)max_u64(log2_up(n_batches / 4 + 1), CACHE_LINE_LANE_BITS);
    fold->lane_bits = (uint32_t)min_u64(bits, BLOCK_BITS);
    if (folds_across(form, tree)) {
        uint64_t slot_bits = min_u64(log2_up(tree->shape[form->n_kept - 1]), WARP_BITS);

        fold->lane_bits = (uint32_t)min_u64(fold->lane_bits, BLOCK_BITS - slot_bits);
        fold->lane_shift = BLOCK_BITS - fold->lane_bits;
    }
}

/* For a step that is one kernel, and may be merged. */
static CUresult launch_tree(const struct launch *launch, struct launch_grid grid,
                            enum merge_layout layout, struct packed_params *params)
{
    if (grid.n_columns == 1 && grid.n_rows == 1)
        params->plan.end_flag = launch->end_flag;
    return launch_merged(launch, 0, grid, layout, params, form_params_bytes(&launch->module->form));
}

static CUresult launch_map(const struct launch *launch, const struct ir_step *step)
{
    struct packed_params params;
    struct launch_grid grid = grid_of_threads(params_init(&params, launch, &step->tree));

    return launch_tree(launch, grid, MERGE_IN_LAYERS, &params);
}

static CUresult launch_reduce(const struct launch *launch, const struct ir_step *step)
{
    const struct form *form = &launch->module->form;
    const struct ir_tree *tree = &step->tree;
    struct packed_params params;
    struct fold_plan *fold = &params.plan.fold;
    uint64_t n_batches = params_init(&params, launch, tree);

    *fold = (struct fold_plan){
        .n_outputs = 1,
        .tickets = launch->workspace,
        .partials = launch->workspace + WORKSPACE_TICKET_BYTES,
        .divisor = step->reduce.divisor,
    };
    for (unsigned axis = 0; axis < form->n_kept; axis++)
        fold->n_outputs *= tree->shape[axis];
    fold_choose_lanes(fold, form, tree, n_batches);

    /*
     * A block has a tile of `n_slots` outputs. Where the tiles alone do not fill the device,
     * several blocks share each, as far as the workspace has room and a lane still has two batches.
     */
    uint64_t n_slots = BLOCK_THREADS >> fold->lane_bits;
    uint64_t n_tiles = divide_up(fold->n_outputs, n_slots);
    uint64_t n_blocks = (uint64_t)launch->cu->n_multiprocessors * FOLD_BLOCKS_PER_MULTIPROCESSOR;
    uint64_t n_shares = min_u64(min_u64(n_blocks, N_TICKETS), N_PARTIALS / n_slots) / n_tiles;

    n_shares = min_u64(n_shares, divide_up(n_batches, UINT64_C(2) << fold->lane_bits));
    n_shares = min_u64(n_shares, (uint64_t)PARTIALS_PER_LANE << fold->lane_bits);
    struct launch_grid grid = { n_tiles, (unsigned)max_u64(n_shares, 1), BLOCK_THREADS };

    /* Merged jobs can run side by side if each has its own part of the workspace. */
    uint64_t n_tickets = n_shares > 1 ? n_tiles : 0, n_partials = n_tickets * n_slots * n_shares;
    const struct merging *merging = launch->merging;
    enum merge_layout layout = MERGE_NOTHING;

    if (n_tickets * merging->n_jobs <= N_TICKETS && n_partials * merging->n_jobs <= N_PARTIALS) {
        layout = MERGE_IN_LAYERS;
        fold->tickets += merging->job_number * n_tickets * sizeof(uint32_t);
        fold->partials += merging->job_number * n_partials * PARTIAL_BYTES;
    }
    return launch_tree(launch, grid, layout, &params);
}

static CUresult launch_bincount(const struct launch *launch, const struct ir_step *step)
{
    struct ir_span bins = step->outputs[0];
    struct packed_params params;
    uint64_t n_batches = params_init(&params, launch, &step->tree);

    params.plan.bins = (struct bins_plan){ launch_address(launch, bins), bins.n_items };

    /*
     * Few blocks are best, since each ends by adding its bins to the grid's. But a block counts in
     * 32 bits, so there must be one for every 2^30 points.
     */
    uint64_t n_blocks =
        max_u64((uint64_t)launch->cu->n_multiprocessors * BINCOUNT_BLOCKS_PER_MULTIPROCESSOR,
                params.plan.n_packs * launch->module->form.pack >> 30);
    uint64_t n_threads = min_u64(n_batches, n_blocks * BLOCK_THREADS);

    CUresult result = launch_clear(launch, bins);
    return result ? result : launch_threads(launch, 0, n_threads, &params);
}

const struct launcher launcher_map = { launch_map, .kernels = { { "map.cuh" }, { "map" } } };
const struct launcher launcher_scatter = { launch_map,
                                           .kernels = { { "scatter.cuh" }, { "scatter" } } };
const struct launcher launcher_reduce = { launch_reduce,
                                          .kernels = { { "reduce.cuh" }, { "reduce" } } };
const struct launcher launcher_bincount = { launch_bincount,
                                            .kernels = { { "bincount.cuh" }, { "bincount" } } };
