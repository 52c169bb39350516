/*
 * The interpreter's steps that evaluate a tree: map, scatter, reduce and bincount. A walk goes
 * through the tree's points in C order, a block at a time. For each block it computes one node
 * after another at all of those points, so that they share the cost of interpreting. Any thread.
 */
#include <string.h>

#include "backend/cpu/fold.h"
#include "backend/cpu/ops.h"
#include "backend/cpu/step.h"
#include "ir/cost.h"

struct tree_walk {
    struct job *job;
    const struct ir_tree *tree;
    union ir_scalar *blocks;     /* One for each node's values, and then one for offsets. */
    size_t capacity;             /* The points that a block has room for. */
    uint64_t n_before;           /* The points before the current block. */
    size_t n;                    /* The points in it. */
    uint64_t first[IR_MAX_DIMS]; /* The coordinates of its first point. */
};

static size_t block_capacity(const struct ir_tree *tree)
{
    return min_u64(ir_tree_points(tree), BLOCK_POINTS);
}

static uint64_t walk_memory_bytes(const struct ir_step *step)
{
    return (step->tree.n_nodes + 1U) * block_capacity(&step->tree) * sizeof(union ir_scalar);
}

static union ir_scalar *block_of(const struct tree_walk *walk, size_t node)
{
    return walk->blocks + node * walk->capacity;
}

/*
 * Finds the access's byte offset at each point of the block. The sums are unsigned, since between
 * two rows the offset may pass the end of the buffer.
 */
static void walk_offsets(const struct tree_walk *walk, const struct ir_access *access,
                         union ir_scalar *out)
{
    const uint64_t *shape = walk->tree->shape;
    const uint64_t *strides = (const uint64_t *)access->strides;
    uint64_t at[IR_MAX_DIMS];
    uint64_t offset = (uint64_t)access->offset;

    if (walk->tree->ndim == 0) {
        out[0].u = offset;
        return;
    }

    uint32_t last = walk->tree->ndim - 1;
    for (uint32_t axis = 0; axis <= last; axis++) {
        at[axis] = walk->first[axis];
        offset += at[axis] * strides[axis];
    }
    for (size_t done = 0; done < walk->n;) {
        size_t run = min_u64(walk->n - done, shape[last] - at[last]);

        for (uint64_t stride = strides[last], end = done + run; done < end; offset += stride)
            out[done++].u = offset;
        at[last] += run;
        for (uint32_t axis = last; axis > 0 && at[axis] == shape[axis]; axis--) {
            offset += strides[axis - 1] - shape[axis] * strides[axis];
            at[axis] = 0;
            at[axis - 1]++;
        }
    }
}

static void evaluate_load(const struct tree_walk *walk, const struct ir_node *node,
                          union ir_scalar *out)
{
    const struct ir_access *access = &walk->tree->accesses[node->access];

    walk_offsets(walk, access, out);
    if (node->args[0] != IR_NONE) {
        const union ir_scalar *moves = block_of(walk, node->args[0]);

        for (size_t k = 0; k < walk->n; k++)
            out[k].u += moves[k].u;
    }
    block_load(node->dtype, job_buffer(walk->job, access->buffer), out, out, walk->n);
}

static void evaluate_operation(const struct tree_walk *walk, const struct ir_node *node,
                               union ir_scalar *out)
{
    const union ir_scalar *args[3] = { 0 };

    for (size_t i = 0; i < ARRAY_LEN(args) && node->args[i] != IR_NONE; i++)
        args[i] = block_of(walk, node->args[i]);

    gpuc_dtype from = walk->tree->nodes[node->args[0]].dtype;
    enum ir_fault fault = block_apply(node, from, args, out, walk->n);
    if (fault != IR_FAULT_NONE) {
        struct ir_report *report = job_buffer(walk->job, IR_REPORT_BUFFER);

        report->fault = (uint64_t)node->site << 8 | fault;
    }
}

/* Moves on to the next block, and evaluates every node there. False if there is none. */
static bool walk_next(struct tree_walk *walk)
{
    const struct ir_tree *tree = walk->tree;
    uint64_t point = walk->n_before += walk->n;

    walk->n = min_u64(ir_tree_points(tree) - point, walk->capacity);
    if (walk->n == 0)
        return false;
    for (uint32_t axis = tree->ndim; axis-- > 0; point /= tree->shape[axis])
        walk->first[axis] = point % tree->shape[axis];

    for (size_t i = 0; i < tree->n_nodes; i++) {
        const struct ir_node *node = &tree->nodes[i];
        union ir_scalar *out = block_of(walk, i);

        if (node->op == IR_LOAD)
            evaluate_load(walk, node, out);
        else if (node->op == IR_IOTA)
            walk_offsets(walk, &tree->accesses[node->access], out);
        else if (node->op != IR_CONSTANT)
            evaluate_operation(walk, node, out);
        else if (walk->n_before == 0) /* A constant's block keeps its values. */
            for (size_t k = 0; k < walk->n; k++)
                out[k] = ir_scalar_from_bits(node->dtype, node->bits);
    }
    job_note_progress(walk->job);
    return true;
}

static void run_map(struct job *job, const struct ir_step *step, void *memory)
{
    const struct ir_tree *tree = &step->tree;
    struct tree_walk walk = { job, tree, memory, block_capacity(tree) };
    union ir_scalar *offsets = block_of(&walk, tree->n_nodes);

    while (walk_next(&walk)) {
        for (size_t i = 0; i < tree->n_stores; i++) {
            const struct ir_store *store = &tree->stores[i];
            const struct ir_access *access = &tree->accesses[store->access];

            walk_offsets(&walk, access, offsets);
            block_store(store->dtype, job_buffer(job, access->buffer), offsets,
                        block_of(&walk, store->node), walk.n);
        }
    }
}

static void run_scatter(struct job *job, const struct ir_step *step, void *memory)
{
    const struct ir_tree *tree = &step->tree;
    const struct ir_store *store = &tree->stores[0];
    const struct ir_access *access = &tree->accesses[store->access];
    struct tree_walk walk = { job, tree, memory, block_capacity(tree) };
    union ir_scalar *offsets = block_of(&walk, tree->n_nodes);
    const union ir_scalar *values = block_of(&walk, store->node);
    const union ir_scalar *moves = block_of(&walk, tree->stores[1].node);

    while (walk_next(&walk)) {
        walk_offsets(&walk, access, offsets);
        /* Store each run of points between two that are skipped. */
        for (size_t start = 0, end; start < walk.n; start = end + 1) {
            for (end = start; end < walk.n && moves[end].i != IR_SKIP; end++)
                offsets[end].u += moves[end].u;
            block_store(store->dtype, job_buffer(job, access->buffer), offsets + start,
                        values + start, end - start);
        }
    }
}

/* The folded axes come last, so the items of a result are consecutive. They may span blocks. */
static void run_reduce(struct job *job, const struct ir_step *step, void *memory)
{
    const struct ir_tree *tree = &step->tree;
    const struct ir_store *store = &tree->stores[0];
    const struct ir_access *access = &tree->accesses[store->access];
    gpuc_dtype dtype = tree->nodes[store->node].dtype;
    struct tree_walk walk = { job, tree, memory, block_capacity(tree) };
    union ir_scalar *offsets = block_of(&walk, tree->n_nodes);
    struct fold fold = { 0 };
    uint64_t n_folded = 1;

    for (uint32_t axis = tree->ndim - step->reduce.n_axes; axis < tree->ndim; axis++)
        n_folded *= tree->shape[axis];

    while (walk_next(&walk)) {
        if (fold.n_seen + walk.n >= n_folded) /* Otherwise this block stores nothing. */
            walk_offsets(&walk, access, offsets);
        for (size_t at = 0, run; at < walk.n; at += run) {
            run = min_u64(walk.n - at, n_folded - fold.n_seen);
            fold_run(&fold, step->reduce.reducer, dtype, block_of(&walk, store->node) + at, run);
            if (fold.n_seen < n_folded)
                break;

            union ir_scalar result = fold_result(&fold, &step->reduce, dtype, store->dtype);
            block_store(store->dtype, job_buffer(job, access->buffer), &offsets[at], &result, 1);
            fold = (struct fold){ 0 };
        }
    }
}

static void run_bincount(struct job *job, const struct ir_step *step, void *memory)
{
    const struct ir_tree *tree = &step->tree;
    const struct ir_span *out = &step->outputs[0];
    union ir_scalar *totals = pointer_at(job->buffers[out->buffer] + out->offset);
    struct tree_walk walk = { job, tree, memory, block_capacity(tree) };
    const union ir_scalar *bins = block_of(&walk, tree->stores[0].node);

    for (uint64_t at = 0; at < out->n_items; at += BLOCK_POINTS) {
        memset(totals + at, 0, min_u64(out->n_items - at, BLOCK_POINTS) * sizeof *totals);
        job_note_progress(job);
    }
    while (walk_next(&walk)) {
        for (size_t k = 0; k < walk.n; k++) {
            if (bins[k].u >= out->n_items)
                continue;
            if (tree->n_stores == 1)
                totals[bins[k].u].u++;
            else
                totals[bins[k].u].f += block_of(&walk, tree->stores[1].node)[k].f;
        }
    }
}

const struct interp_kind interp_map = { run_map, walk_memory_bytes };
const struct interp_kind interp_scatter = { run_scatter, walk_memory_bytes };
const struct interp_kind interp_reduce = { run_reduce, walk_memory_bytes };
const struct interp_kind interp_bincount = { run_bincount, walk_memory_bytes };
