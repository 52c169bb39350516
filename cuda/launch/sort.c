/*
 * The steps that compare items: sort, top k and search. A sort or a top k goes by one of six
 * methods, chosen by its shape; the last four are built on CUB's radix sort. Device thread.
 */
#include "kernels/plan.h"
#include "launch/launch.h"
#include "wire/type.h"

enum {
    COUNTING_MAX_COLUMNS = 64,
    SELECT_MIN_COLUMNS = 2049, /* A shorter row is sorted sooner than a large block selects. */
    SELECT_UNTILED_COLUMNS = 8 * TOPK_THREADS, /* One block reads a row this short by itself. */
    TILE_MIN_BITS = 8,
};

enum sort_method {
    BY_COUNTING,  /* The shortest rows: each item counts those that come before it. */
    BY_SELECTING, /* A small k: see kernels/topk.cuh. */
    BY_BLOCKS,    /* Rows that a block can hold. */
    BY_KEYS,      /* One whole row, with no indices: see kernels/nans.cuh. */
    BY_PAIRS,     /* One whole row, whose tags become its indices. */
    BY_TAGS, /* All else: sort every item with a tag for its place, and then the tags by row. */
};

/* The places of the kernels in the two sets at the end of this file, which begin alike. */
enum { SORT_BY_COUNTING, MAKE_TAGS, FOLLOW_TAGS, N_SHARED_KERNELS };
enum { FIND_NANS = N_SHARED_KERNELS, COUNT_NANS, RESTORE_NANS };
enum { BEST_OF_TILES = N_SHARED_KERNELS, SELECT };

/* A method, and how it uses scratch. That starts with its tags, its tiles' bests or its NaNs. */
struct sort_layout {
    enum sort_method method;
    unsigned tile_bits;
    uint64_t n_tiles;
    uint64_t sorted_keys, sorted_tags; /* Offsets in scratch; 0 if they go straight to an output. */
    uint64_t size_bytes;               /* Of all these. CUB has the rest. */
    cub_algorithm *by_key, *by_row;    /* NULL where the method has no such sort. */
};

static struct order order_of(gpuc_dtype dtype, bool descending)
{
    uint64_t ones = UINT64_MAX >> (64 - 8 * dtype_bytes(dtype));
    uint64_t magnitude = ones >> 1;
    struct order order = { .flip = descending ? ones : 0, .first_zero = ones, .first_last = ones };

    if (dtype == GPUC_BOOL)
        return (struct order){ .bias = order.flip, .first_last = order.flip | 1, .boolean = true };
    if (dtype_is_signed(dtype))
        order.bias = magnitude + 1;
    if (dtype_is_float(dtype)) {
        uint64_t infinity = float_overflow(dtype_info(dtype)->format);

        /* The first infinity gets code 0, so the NaNs before it wrap around to join the others. */
        order.negative_flip = magnitude;
        order.bias = infinity + 1;
        order.first_zero = infinity;
        order.first_last = 2 * order.bias;
    }
    return order;
}

static enum sort_method method_of(const struct ir_step *step)
{
    if (ir_row_length(step) <= COUNTING_MAX_COLUMNS)
        return BY_COUNTING;
    if (step->kind == IR_STEP_TOPK && ir_row_results(step) <= TOPK_MAX_K &&
        ir_row_length(step) >= SELECT_MIN_COLUMNS)
        return BY_SELECTING;
    if (ir_row_length(step) <= CUB_SHORT_ROW_ITEMS)
        return BY_BLOCKS;
    if (step->rows.n_rows > 1 || step->kind == IR_STEP_TOPK)
        return BY_TAGS;
    return step->outputs[1].n_items ? BY_PAIRS : BY_KEYS;
}

/*
 * The block that selects from a row of n items reads the best of each of its n / tile tiles, and
 * then k whole tiles. That is least when a tile has about sqrt(n / k) items.
 */
static void layout_tiles(struct sort_layout *layout, const struct ir_step *step)
{
    uint64_t n_columns = ir_row_length(step), k = ir_row_results(step);
    unsigned bits = (unsigned)max_u64(log2_up(n_columns / k) / 2, TILE_MIN_BITS);
    uint64_t n_tiles = divide_up(n_columns, UINT64_C(1) << bits);

    if (n_columns <= SELECT_UNTILED_COLUMNS || n_tiles < 2 * k)
        return;
    layout->tile_bits = bits;
    layout->n_tiles = n_tiles;
    layout->size_bytes = step->rows.n_rows * n_tiles * dtype_bytes(step->inputs[0].dtype);
}

static uint64_t layout_add(struct sort_layout *layout, uint64_t size_bytes)
{
    uint64_t start = layout->size_bytes;

    layout->size_bytes += round_up(size_bytes, IR_BUFFER_ALIGN);
    return start;
}

static struct sort_layout layout_of(const struct ir_step *step)
{
    struct sort_layout layout = { method_of(step) };
    uint64_t n_items = step->inputs[0].n_items;
    uint64_t key_bytes = dtype_bytes(step->inputs[0].dtype), tag_bytes = sizeof(uint64_t);

    if (layout.method == BY_SELECTING)
        layout_tiles(&layout, step);
    if (layout.method == BY_SELECTING || layout.method == BY_COUNTING || layout.method == BY_BLOCKS)
        return layout;

    layout_add(&layout, layout.method == BY_KEYS ? NANS_BYTES : n_items * tag_bytes);
    if (layout.method == BY_TAGS || !step->outputs[0].n_items)
        layout.sorted_keys = layout_add(&layout, n_items * key_bytes);
    if (layout.method == BY_TAGS)
        layout.sorted_tags = layout_add(&layout, n_items * tag_bytes);
    layout.by_key = cub_radix_sort(key_bytes, layout.method != BY_KEYS);
    if (step->rows.n_rows > 1)
        layout.by_row = cub_radix_sort(tag_bytes, false);
    return layout;
}

static struct scratch_need sort_need(const struct ir_step *step)
{
    struct sort_layout layout = layout_of(step);

    return (struct scratch_need){ layout.size_bytes, { layout.by_key, layout.by_row } };
}

static CUresult launch_selection(const struct launch *launch, struct rows_plan *plan)
{
    struct launch_grid a_warp_a_tile = grid_of_threads(plan->n_rows * plan->n_tiles * WARP_THREADS);
    struct launch_grid a_block_a_row = { plan->n_rows, 1, TOPK_THREADS };
    CUresult result = CUDA_SUCCESS;

    if (plan->n_tiles)
        result = launch_merged(launch, BEST_OF_TILES, a_warp_a_tile, MERGE_IN_LAYERS, plan,
                               sizeof *plan);
    if (result)
        return result;
    return launch_merged(launch, SELECT, a_block_a_row, MERGE_IN_LAYERS, plan, sizeof *plan);
}

static CUresult launch_nan_repair(const struct launch *launch, struct rows_plan *plan)
{
    uint64_t share = max_u64(divide_up(plan->n_columns, NANS_MAX_TILES), 1 << TILE_MIN_BITS);

    plan->tile_bits = log2_up(share);

    uint64_t n_threads = divide_up(plan->n_columns, UINT64_C(1) << plan->tile_bits) * WARP_THREADS;
    CUresult result = launch_kernel(launch, FIND_NANS, (struct launch_grid){ 1, 1, 1 }, plan);
    if (!result)
        result = launch_threads(launch, COUNT_NANS, n_threads, plan);
    return result ? result : launch_threads(launch, RESTORE_NANS, n_threads, plan);
}

static CUresult launch_radix(const struct launch *launch, const struct ir_step *step,
                             const struct sort_layout *layout, struct rows_plan *plan)
{
    struct cub_args by_key = {
        .order = plan->order,
        .n_items = step->inputs[0].n_items,
        .in = plan->in,
        .out = layout->sorted_keys ? plan->scratch + layout->sorted_keys : plan->values,
        .tags_in = plan->scratch,
        .tags_out = layout->sorted_tags ? plan->scratch + layout->sorted_tags : plan->indices,
        .end_bit = 8 * launch->module->form.item_bytes,
    };
    CUresult result = CUDA_SUCCESS;

    if (layout->method != BY_KEYS)
        result = launch_threads(launch, MAKE_TAGS, by_key.n_items, plan);
    if (!result)
        result = launch_cub(launch, layout->by_key, layout->size_bytes, by_key);
    if (!result && layout->method == BY_KEYS && dtype_is_float(step->inputs[0].dtype))
        result = launch_nan_repair(launch, plan);
    if (result || layout->method != BY_TAGS)
        return result;

    /* The tags are in the order of their items. A stable sort by row keeps that within each row. */
    struct cub_args by_row = {
        .order = order_of(GPUC_U64, false),
        .n_items = by_key.n_items,
        .in = by_key.tags_out,
        .out = plan->scratch,
        .begin_bit = (int)plan->column_bits,
        .end_bit = (int)(plan->column_bits + log2_up(plan->n_rows)),
    };
    if (layout->by_row)
        result = launch_cub(launch, layout->by_row, layout->size_bytes, by_row);
    else
        plan->scratch = by_key.tags_out;
    return result ? result : launch_threads(launch, FOLLOW_TAGS, plan->n_rows * plan->k, plan);
}

static CUresult launch_sort(const struct launch *launch, const struct ir_step *step)
{
    struct sort_layout layout = layout_of(step);
    struct rows_plan plan = {
        .order = order_of(step->inputs[0].dtype, step->rows.descending),
        .in = launch_address(launch, step->inputs[0]),
        .values = launch_address(launch, step->outputs[0]),
        .indices = launch_address(launch, step->outputs[1]),
        .n_rows = step->rows.n_rows,
        .n_columns = ir_row_length(step),
        .k = ir_row_results(step),
        .scratch = launch->job->scratch,
        .n_tiles = layout.n_tiles,
        .column_bits = log2_up(ir_row_length(step)),
        .tile_bits = layout.tile_bits,
    };

    if (layout.size_bytes > launch->job->scratch_bytes)
        return CUDA_ERROR_INVALID_VALUE;
    if (layout.method == BY_COUNTING)
        return launch_threads(launch, SORT_BY_COUNTING, step->inputs[0].n_items, &plan);
    if (layout.method == BY_SELECTING)
        return launch_selection(launch, &plan);
    if (layout.method == BY_BLOCKS)
        return cub_sort_short_rows(launch->stream,
                                   (struct short_rows){ plan.order, plan.in, plan.values,
                                                        plan.indices, plan.n_rows,
                                                        (uint32_t)plan.n_columns, (uint32_t)plan.k,
                                                        launch->module->form.item_bytes });
    return launch_radix(launch, step, &layout, &plan);
}

static CUresult launch_search(const struct launch *launch, const struct ir_step *step)
{
    struct search_plan plan = {
        .order = order_of(step->inputs[0].dtype, false),
        .sorted = launch_address(launch, step->inputs[0]),
        .needles = launch_address(launch, step->inputs[1]),
        .indices = launch_address(launch, step->outputs[0]),
        .n_sorted = step->inputs[0].n_items,
        .n_needles = step->inputs[1].n_items,
        .right = step->search_right,
    };

    return launch_threads(launch, 0, plan.n_needles, &plan);
}

#define SHARED_KERNELS "sort_by_counting", "sort_make_tags", "sort_follow_tags"

const struct launcher launcher_sort = {
    launch_sort,
    sort_need,
    { { "sort.cuh", "nans.cuh" }, { SHARED_KERNELS, "nans_find", "nans_count", "nans_restore" } }
};
const struct launcher launcher_topk = {
    launch_sort,
    sort_need,
    { { "sort.cuh", "topk.cuh" }, { SHARED_KERNELS, "topk_best_of_tiles", "topk_select" } }
};
const struct launcher launcher_search = { launch_search,
                                          .kernels = { { "search.cuh" }, { "search" } } };
