#include "engine/patches.h"

#include <stdlib.h>

#include "engine/await.h"

/*
 * A read takes a job for each patch, and a close frees them all in one turn of the loop. A reader's
 * first patch is not charged to its user, so that any number of readers can have a whole copy.
 */
enum { READER_PATCHES = 1 << 14, USER_PATCHES = 1 << 16 };

struct patch {
    struct range range;
    struct hold copy;
    uint64_t copy_offset;
    RB_ENTRY(patch) node;
};

/* By their ends, so that RB_NFIND gives the first one that reaches past a byte. */
static int patch_compare(const struct patch *a, const struct patch *b)
{
    return compare_u64(range_end(a->range), range_end(b->range));
}

TREE_DEFINE(patch_tree, patch, node, patch_compare)

struct patches *patches_new(struct range range, struct quota *quota)
{
    struct patches *patches = malloc(sizeof *patches);

    if (patches)
        *patches = (struct patches){ range, quota, .n_refs = 1 };
    return patches;
}

struct patches *patches_ref(struct patches *patches)
{
    if (patches)
        patches->n_refs++;
    return patches;
}

static void patches_clear(struct patches *patches)
{
    struct patch *patch, *next;

    RB_FOREACH_SAFE(patch, patch_tree, &patches->tree, next) {
        RB_REMOVE(patch_tree, &patches->tree, patch);
        patches->quota->n_patches -= --patches->n_patches != 0;
        hold_release(&patch->copy);
        free(patch);
    }
    patches->held_bytes = patches->patched_bytes = 0;
}

void patches_unref(struct patches *patches)
{
    if (!patches || --patches->n_refs)
        return;
    patches_clear(patches);
    free(patches);
}

uint64_t patches_find(struct patches *patches, struct range part, uint64_t *address)
{
    struct patch first_byte = { { part.offset, 1 } };
    const struct patch *patch = RB_NFIND(patch_tree, &patches->tree, &first_byte);

    *address = 0;
    if (!patch)
        return part.size_bytes;
    if (patch->range.offset > part.offset)
        return min_u64(part.size_bytes, patch->range.offset - part.offset);
    *address =
        hold_address(&patch->copy) + patch->copy_offset + (part.offset - patch->range.offset);
    return min_u64(part.size_bytes, range_end(patch->range) - part.offset);
}

/* False if it has too many, or memory runs out. */
static bool patches_add(struct patches *patches, struct range range, struct block *copy,
                        uint64_t copy_offset)
{
    bool full = patches->n_patches == READER_PATCHES ||
                (patches->n_patches && patches->quota->n_patches == USER_PATCHES);
    struct patch *patch = full ? NULL : malloc(sizeof *patch);
    if (!patch)
        return false;

    *patch = (struct patch){ range, .copy_offset = copy_offset };
    hold_borrow(&patch->copy, copy, patches->quota);
    RB_INSERT(patch_tree, &patches->tree, patch);
    patches->quota->n_patches += patches->n_patches++ != 0;
    patches->patched_bytes += range.size_bytes;
    return true;
}

/* Sharing a write's copy */

/* Waits. Patches what is not yet patched of `range`, whose old bytes are at `copy_offset`. */
static bool patches_cover(struct task *task, struct patches *patches, struct patch_source *source,
                          struct range range, uint64_t copy_offset)
{
    struct range rest = range_overlap(range, patches->range);

    task_pace(task, source->n_rounds++);
    while (rest.size_bytes) {
        uint64_t address, size_bytes = patches_find(patches, rest, &address);

        if (!address &&
            !patches_add(patches, (struct range){ rest.offset, size_bytes },
                         source->undo->copy.block, copy_offset + (rest.offset - range.offset)))
            return false;
        rest = (struct range){ rest.offset + size_bytes, rest.size_bytes - size_bytes };
        task_pace(task, source->n_rounds++);
    }
    return true;
}

/* Waits. */
static bool source_fetch_places(struct task *task, struct patch_source *source)
{
    uint64_t size_bytes = undo_bytes_offset(&source->undo->layout);

    if (!source->places && await_slice(task, size_bytes) == GPUC_OK &&
        await_copy(task, JOB_READBACK, task->slice.address, hold_address(&source->undo->copy),
                   size_bytes) == GPUC_OK &&
        (source->places = malloc(size_bytes)))
        memcpy(source->places, task->slice.host, size_bytes);
    bounce_give(&task_store(task)->bounce, &task->slice);
    return source->places != NULL;
}

/* Waits. False if it has failed to take all that it lacks from the write's own copy. */
static bool patches_share(struct task *task, struct patches *patches, struct patch_source *source)
{
    const struct undo_layout *layout = &source->undo->layout;
    struct block *copy = source->undo->copy.block;
    size_t n_before = patches->n_patches;
    bool covered = true;

    if (!layout->n_pieces)
        covered = patches_cover(task, patches, source, layout->range, 0);
    else if (layout->n_pieces > READER_PATCHES || !source_fetch_places(task, source))
        return false;
    for (uint64_t i = 0; covered && i < layout->n_pieces; i++)
        covered =
            patches_cover(task, patches, source,
                          (struct range){ layout->base + source->places[i], layout->piece_bytes },
                          undo_bytes_offset(layout) + i * layout->piece_bytes);
    if (patches->n_patches == n_before)
        return covered;

    patches->held_bytes += copy->size_bytes;
    return covered && block_check_owner(copy, patches->quota, task->err) == GPUC_OK;
}

/* A copy of its own */

/*
 * Waits. Takes a transaction's writes back in an image of `window`: the last, and so on to `first`.
 */
static gpuc_status image_undo(struct task *task, const struct undo *first, struct range window,
                              uint64_t image)
{
    const struct undo *undo = first;
    gpuc_status st = GPUC_OK;

    while (TAILQ_NEXT(undo, link))
        undo = TAILQ_NEXT(undo, link);
    for (bool more = true; st == GPUC_OK && more; undo = TAILQ_PREV(undo, undo_list, link)) {
        struct job job = undo_job(&undo->layout, hold_address(&undo->copy), window, image);

        more = undo != first;
        if (undo->target.block == first->target.block && job.size_bytes)
            st = undo->copy.block ? await_move(task, &job) : GPUC_E_CHANGED;
    }
    return st;
}

/* Waits. Trades all the patches for one that covers the range. False if there is no room. */
static bool patches_join(struct task *task, struct patches *patches, const struct undo *undo)
{
    struct range range = patches->range;
    struct hold whole = { 0 };
    struct patch *patch;

    gpuc_status st = await_block(task, range.size_bytes, patches->quota, &whole);
    uint64_t image = hold_address(&whole);
    if (st == GPUC_OK)
        st = await_copy(task, JOB_COPY, image, block_address(undo->target.block, range.offset),
                        range.size_bytes);
    if (st == GPUC_OK)
        st = image_undo(task, undo, range, image);
    for (patch = RB_MIN(patch_tree, &patches->tree); st == GPUC_OK && patch;
         patch = RB_NEXT(patch_tree, NULL, patch))
        st = await_copy(task, JOB_COPY, image + (patch->range.offset - range.offset),
                        hold_address(&patch->copy) + patch->copy_offset, patch->range.size_bytes);
    if (st == GPUC_OK) {
        patches_clear(patches);
        patches->failed = !patches_add(patches, range, whole.block, 0);
    }
    hold_release(&whole);
    return st == GPUC_OK;
}

void patches_take(struct task *task, struct patches *patches, struct patch_source *source)
{
    if (patches->failed || patches->patched_bytes == patches->range.size_bytes)
        return;

    bool kept = source->undo->copy.block != NULL;
    bool shared = kept && patches_share(task, patches, source);
    bool wasteful = patches->held_bytes / 2 > round_up(patches->range.size_bytes, IR_BUFFER_ALIGN);
    if (shared && !wasteful)
        return;

    bool joined = kept && patches_join(task, patches, source->undo);
    if (!joined && !shared) {
        patches_clear(patches);
        patches->failed = true;
    }
}
