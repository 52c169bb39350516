#include "engine/reader.h"

#include <stdlib.h>

#include "engine/await.h"
#include "engine/patches.h"
#include "engine/residence.h"

void reader_open_block(struct reader *reader, struct block *block, struct range range,
                       struct quota *quota)
{
    *reader = (struct reader){ .hold.quota = quota, .range = range };
    if (!block)
        return;

    hold_borrow(&reader->hold, block, quota);
    reader->hold.offset = range.offset;
    reader->generation = block->generation;
    LIST_INSERT_HEAD(&block->readers, reader, link);
}

void reader_open(struct reader *reader, const struct vector *vector, struct quota *quota)
{
    reader_open_block(reader, vector->hold.block, vector_range(vector), quota);
    reader->generation = vector->generation;
}

void reader_clone(struct reader *reader, struct reader *from)
{
    *reader = (struct reader){ .hold.quota = from->hold.quota,
                               .range = from->range,
                               .generation = from->generation,
                               .patches = patches_ref(from->patches) };
    if (!from->hold.block)
        return;

    hold_borrow(&reader->hold, from->hold.block, from->hold.quota);
    reader->hold.offset = from->hold.offset;
    /* Side by side, the two are both before or both behind the place that readers_patch is at. */
    LIST_INSERT_AFTER(from, reader, link);
}

void reader_close(struct reader *reader)
{
    if (reader->hold.block)
        LIST_REMOVE(reader, link);
    hold_release(&reader->hold);
    patches_unref(reader->patches);
    reader->patches = NULL;
}

/* Reading */

bool reader_is_overtaken(const struct reader *reader)
{
    const struct block *block = reader->hold.block;

    return block && (reader->generation != block->generation ||
                     (reader->patches && reader->patches->failed));
}

gpuc_status reader_lock(struct task *task, const struct reader *reader, struct claim *claim)
{
    struct block *block = reader->hold.block;

    *claim = (struct claim){ 0 };
    if (!block)
        return GPUC_OK;

    if (lock_is_available(&block->lock, false))
        lock_claim_at_once(&block->lock, claim, false);
    else
        lock_claim(&block->lock, claim, &task->claimant, false);

    gpuc_status st = await_claims(task);
    if (st == GPUC_OK && reader_is_overtaken(reader))
        return error_set(task->err, GPUC_E_CHANGED,
                         "a write in place has overtaken this read; start it again");
    return st;
}

/*
 * No byte that was written later reaches the client even for a moment: it may have lost the right.
 */
gpuc_status reader_read(struct task *task, const struct reader *reader, struct range part,
                        struct sink to)
{
    gpuc_status st = GPUC_OK;

    part.offset += reader->range.offset;
    while (st == GPUC_OK && part.size_bytes) {
        uint64_t from = 0;
        uint64_t size_bytes =
            reader->patches ? patches_find(reader->patches, part, &from) : part.size_bytes;

        if (from)
            st = await_copy(task, JOB_READBACK, to.address, from, size_bytes);
        else
            st =
                block_read(task, reader->hold.block, (struct range){ part.offset, size_bytes }, to);
        to = sink_after(to, size_bytes);
        part = range_after(part, size_bytes);
    }
    return st;
}

/* Keeping up with writes */

void readers_overtake(struct block *block, uint64_t offset)
{
    struct reader *reader;

    LIST_FOREACH(reader, &block->readers, link) {
        if (reader->hold.offset < offset) {
            reader->generation = UINT64_MAX - 1; /* Neither a block's, nor the one before. */
            reader->hold.offset = UINT64_MAX;
        }
    }
}

/* Waits. The reader may be closed meanwhile, so all the work is done on its patches. */
static void reader_patch(struct task *task, struct reader *reader, struct patch_source *source)
{
    const struct undo *undo = source->undo;

    if (reader->generation + 1 != undo->generation)
        return;
    if (!range_overlap(reader->range, undo->layout.range).size_bytes) {
        reader->generation++;
        return;
    }
    if (!reader->patches && !(reader->patches = patches_new(reader->range, reader->hold.quota)))
        return;

    struct patches *patches = patches_ref(reader->patches);
    reader->generation++;
    patches_take(task, patches, source);
    patches_unref(patches);
}

void readers_patch(struct task *task, const struct undo *undo, size_t *round)
{
    struct patch_source source = { undo, .n_rounds = *round };
    struct reader *reader, place = { .generation = undo->generation };

    /* Readers come and go while this waits, so a stand-in keeps its place in their list. */
    LIST_INSERT_HEAD(&undo->target.block->readers, &place, link);
    while ((reader = LIST_NEXT(&place, link))) {
        LIST_REMOVE(&place, link);
        LIST_INSERT_AFTER(reader, &place, link);
        reader_patch(task, reader, &source);
        task_pace(task, source.n_rounds++);
    }
    LIST_REMOVE(&place, link);
    free(source.places);
    *round = source.n_rounds;
}
