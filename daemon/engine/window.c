#include "engine/window.h"

#include "engine/await.h"
#include "engine/growth.h"
#include "engine/reader.h"

enum {
    SLACK_SHARE = 8,    /* A ring has this share of its window again, for new rows and readers. */
    SLACK_APPENDS = 2,  /* Or room for this many appends, so that a reader may be one behind. */
    LEAST_BYTES = 4096, /* So that the smallest windows do not move at every other append. */
};

struct window_size {
    uint64_t n_rows; /* What its block should have room for. */
    bool is_small;
};

static struct window_size window_size(const struct heap *heap, uint64_t row_bytes, uint64_t n_new,
                                      uint64_t keep)
{
    uint64_t small_rows = heap_small_bytes(heap) / row_bytes;

    keep = min_u64(keep, heap->limit_bytes / row_bytes + 1); /* More can never be reached. */

    uint64_t n_rows = keep + max_u64(keep / SLACK_SHARE, min_u64(SLACK_APPENDS * n_new, keep));
    if (n_rows > small_rows)
        return (struct window_size){ n_rows };
    return (struct window_size){ min_u64(max_u64(2 * keep, LEAST_BYTES / row_bytes), small_rows),
                                 true };
}

static void draft_drop_rows(struct vector *draft, uint64_t n_rows)
{
    draft->type.shape[0] -= n_rows;
    draft->first_row += n_rows;
    draft->hold.offset += n_rows * type_row_bytes(&draft->type);
    if (!draft->hold.is_ring)
        draft->capacity -= n_rows;
}

/*
 * Waits. The draft has reached the end of a block that can grow. That gets its full size, and then
 * becomes a ring unless the rows fit as it is. It needs `least_bytes` for the last commit's rows
 * and the new ones.
 */
static gpuc_status draft_wrap(struct write *write, uint64_t n_rows, uint64_t least_bytes,
                              uint64_t wanted_bytes)
{
    struct task_opener opener = task_opener(write->txn.task);
    struct vector *draft = draft_of(write);

    gpuc_status st = draft_extend(write, max_u64(least_bytes, wanted_bytes), 0);
    if (is_shortage(st))
        st = draft_extend(write, least_bytes, wanted_bytes);
    if (st != GPUC_OK || n_rows <= draft->capacity)
        return st;

    st = draft_fill_allocation(write);
    if (st == GPUC_OK)
        st = block_close_ring(draft->hold.block, draft->hold.quota, &opener.opener);
    if (st == GPUC_OK) {
        hold_note_growth(&draft->hold);
        draft->capacity = draft->hold.block_bytes / type_row_bytes(&draft->type);
        draft->spare_bytes = 0;
    }
    return st;
}

/*
 * Waits. The ring has no room to move, so the readers in its way must give way, or anyone who may
 * read a stream could stop it. Returns `shortage` if it is not readers that are in the way.
 */
static gpuc_status draft_overtake_readers(struct write *write, uint64_t n_rows,
                                          gpuc_status shortage)
{
    struct task *task = write->txn.task;
    const struct vector *draft = draft_of(write), *before = write->slot->update.before;
    struct block *block = draft->hold.block;
    struct claim claim = { 0 };

    if (!draft->hold.is_ring || n_rows > draft->capacity || !before || before->hold.block != block)
        return shortage;

    uint64_t end = draft->hold.offset + n_rows * type_row_bytes(&draft->type);
    const struct claim *own = &write->slot->block_claim;
    bool is_locked = own->lock && (own->exclusive || claim_is_alone(own));
    /* A batch may have other blocks locked, so it would risk a deadlock by waiting for this one. */
    if (end - before->hold.offset > block->size_bytes ||
        (write->txn.is_batch && !is_locked && !lock_is_available(&block->lock, true)))
        return shortage;

    if (!is_locked)
        lock_claim(&block->lock, &claim, &task->claimant, true);
    gpuc_status st = await_claims(task);
    if (st == GPUC_OK)
        readers_overtake(block, end - block->size_bytes);
    claim_release(&claim);
    return st == GPUC_OK && !draft_has_room(write, n_rows) ? shortage : st;
}

gpuc_status draft_slide(struct write *write, uint64_t n_new, uint64_t keep)
{
    const struct heap *heap = &task_store(write->txn.task)->heap;
    struct vector *draft = draft_of(write);
    uint64_t row_bytes = type_row_bytes(&draft->type), n_both = type_rows(&draft->type) + n_new;
    uint64_t n_rows = min_u64(n_both, keep);

    draft_drop_rows(draft, n_both - n_rows);
    if (!row_bytes)
        return draft_make_room(write, n_rows, n_rows);

    struct window_size size = window_size(heap, row_bytes, n_new, keep);
    uint64_t wanted_rows = max_u64(size.n_rows, n_rows);
    if (n_rows == n_both)
        return draft_make_room(write, n_rows,
                               min_u64(draft_rows_ahead(write, n_rows), wanted_rows));

    /*
     * A mapper finds the elements at the start of its allocation, so a mapped vector cannot slide.
     */
    if (vector_is_exposed(draft))
        return draft_move(write, n_rows, wanted_rows);

    /* A vector that was much longer gives its memory back, if there is room to move. */
    uint64_t rounding_bytes = size.is_small ? IR_BUFFER_ALIGN : heap->least_piece_bytes;
    bool is_oversized = draft->hold.block_bytes > 2 * wanted_rows * row_bytes + rounding_bytes;
    gpuc_status st;
    if (is_oversized && !is_shortage(st = draft_move(write, n_rows, wanted_rows)))
        return st;

    bool may_be_ring = block_can_grow(draft->hold.block) && (!size.is_small || is_oversized);
    if (n_rows > draft->capacity && may_be_ring) {
        st = draft_wrap(write, n_rows, n_both * row_bytes, wanted_rows * row_bytes);
        if (st != GPUC_OK)
            return st;
    }
    if (draft_has_room(write, n_rows))
        return draft_make_room(write, n_rows, n_rows);

    st = draft_move(write, n_rows, wanted_rows);
    return is_shortage(st) ? draft_overtake_readers(write, n_rows, st) : st;
}
