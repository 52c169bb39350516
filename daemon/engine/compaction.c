#include "engine/compaction.h"

#include "engine/attempt.h"
#include "engine/move.h"

enum {
    MAX_VAIN_DRAINS = 4,
    MAX_SURVEYED = 16384, /* To look at more of a slab's extents would hold up the loop. */
};

/* Where a slab stands in the order in which they are tried. */
struct slab_rank {
    uint64_t used_bytes, id;
};

static bool rank_is_before(struct slab_rank a, struct slab_rank b)
{
    return a.used_bytes != b.used_bytes ? a.used_bytes < b.used_bytes : a.id < b.id;
}

/* The first slab after `rank`, which it updates. NULL if there is none. */
static struct allocation *slab_next(struct heap *heap, struct slab_rank *rank)
{
    struct slab_rank after = *rank;
    struct allocation *slab, *next = NULL;

    LIST_FOREACH(slab, &heap->slabs, slab_link) {
        struct slab_rank own = { slab->used_bytes, slab->id };

        if (slab->used_bytes && slab->region.extents == &heap->free_in_slabs &&
            rank_is_before(after, own) && (!next || rank_is_before(own, *rank))) {
            next = slab;
            *rank = own;
        }
    }
    return next;
}

/* A slab that is being emptied. Its holes are kept apart, so that no new block goes there. */
struct drain {
    struct task *task;
    struct allocation *slab;
    struct extents holes;
    uint64_t goal_bytes; /* It needs a hole of this size. */
};

static bool drain_is_done(struct drain *drain)
{
    const struct extent *hole = extents_largest(&drain->holes);

    return hole && hole->size_bytes >= drain->goal_bytes;
}

/* Whether the goal might be reached by moving those blocks that can move now. */
static bool drain_has_promise(const struct drain *drain)
{
    const struct extent *hole = extents_largest(&drain->slab->heap->free_in_slabs), *extent;
    uint64_t run_bytes = 0;
    size_t n_seen = 0;

    TAILQ_FOREACH(extent, &drain->slab->region.by_offset, neighbours) {
        const struct block *block = extent->is_free ? NULL : extent->block;
        bool can_go = !block || (hole && block->size_bytes <= hole->size_bytes);

        if (block && can_go && !block_is_idle(drain->task, block)) {
            drain->task->attempt->movable_bytes += block->vector ? block->size_bytes : 0;
            can_go = false;
        }
        run_bytes = can_go ? run_bytes + extent->size_bytes : 0;
        if (run_bytes >= drain->goal_bytes || ++n_seen == MAX_SURVEYED)
            return true;
    }
    return false;
}

/*
 * Waits. Any extent may go while the task waits, and the slab with the last of them. So each step
 * holds the extent that it is at, until it has found the next.
 */
static void drain_run(struct drain *drain)
{
    struct task *task = drain->task;
    struct extent *extent = TAILQ_FIRST(&drain->slab->region.by_offset);
    struct hold fresh = { 0 };
    struct move move = { 0 };

    for (; extent && !task_should_end(task); extent = TAILQ_NEXT(extent, neighbours)) {
        if (extent->is_free || !block_is_idle(task, extent->block))
            continue;
        move_close(&move);
        hold_release(&fresh);
        if (drain_is_done(drain))
            break;
        if (heap_take_hole(drain->slab->heap, extent->size_bytes, &fresh) &&
            move_open(&move, task, extent->block) == GPUC_OK)
            move_within_device(&move, fresh.block);
    }
    move_close(&move);
    hold_release(&fresh);
}

bool compact(struct task *task, uint64_t hole_bytes)
{
    struct heap *heap = &task_store(task)->heap;
    struct slab_rank rank = { 0 };
    struct allocation *slab;
    unsigned n_drains = 0;

    while (n_drains < MAX_VAIN_DRAINS && !task_should_end(task) &&
           (slab = slab_next(heap, &rank))) {
        struct drain drain = { task, slab,
                               .goal_bytes = hole_bytes ? hole_bytes : slab->memory.size_bytes };
        if (drain.goal_bytes > heap->hole_bytes)
            continue;

        region_set_extents(&slab->region, &drain.holes);
        if (drain_has_promise(&drain)) {
            drain_run(&drain);
            n_drains++;
        }

        bool is_done = drain_is_done(&drain);
        region_set_extents(&slab->region, &heap->free_in_slabs);
        if (is_done)
            return true;
        task_yield(task);
    }
    return false;
}
