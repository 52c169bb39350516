#include "engine/growth.h"

#include "engine/await.h"
#include "store/base/descriptors.h"

enum { SPARE_SHARE = 8 }; /* A large vector grows by this share of its size, or by what it needs. */

static struct heap *write_heap(const struct write *write)
{
    return &task_store(write->txn.task)->heap;
}

/* Moving */

/* Waits. Copies the draft's rows to `fresh`, and trades its block for that one. */
static gpuc_status draft_move_to(struct write *write, struct hold *fresh, uint64_t capacity)
{
    struct task *task = write->txn.task;
    struct vector *draft = draft_of(write);

    gpuc_status st = await_copy(task, JOB_COPY, hold_address(fresh), hold_address(&draft->hold),
                                type_bytes(&draft->type));
    if (st == GPUC_OK)
        st = vector_set_block(draft, fresh->block, task->err);
    if (st == GPUC_OK)
        draft->capacity = capacity;
    hold_release(fresh);
    return st;
}

gpuc_status draft_move(struct write *write, uint64_t n_rows, uint64_t wanted_rows)
{
    struct task *task = write->txn.task;
    struct quota *owner = draft_of(write)->hold.quota;
    uint64_t row_bytes = type_row_bytes(&draft_of(write)->type);
    struct hold fresh = { 0 };

    gpuc_status st = await_block(task, wanted_rows * row_bytes, owner, &fresh);
    if (is_shortage(st) && wanted_rows > n_rows) {
        wanted_rows = n_rows;
        st = await_block(task, n_rows * row_bytes, owner, &fresh);
    }
    return st == GPUC_OK ? draft_move_to(write, &fresh, wanted_rows) : st;
}

gpuc_status draft_move_to_whole(struct write *write, uint64_t n_rows)
{
    struct vector *draft = draft_of(write);
    struct hold fresh = { 0 };
    gpuc_status st =
        await_whole_block(write->txn.task, max_u64(n_rows * type_row_bytes(&draft->type), 1),
                          draft->hold.quota, &fresh);

    return st == GPUC_OK ? draft_move_to(write, &fresh, n_rows) : st;
}

/* Growing in place */

/* The draft's block has grown, so all of it from the first row on is the draft's capacity. */
static void draft_note_size(struct vector *draft)
{
    hold_note_growth(&draft->hold);
    draft->capacity = (draft->hold.block_bytes - draft->hold.offset) / type_row_bytes(&draft->type);
    draft->spare_bytes = 0;
}

/* Grow the draft's block within the allocation that it has. */
static gpuc_status draft_resize_block(struct write *write, uint64_t size_bytes)
{
    struct vector *draft = draft_of(write);
    struct block *block = draft->hold.block;

    if (size_bytes > block->size_bytes) {
        gpuc_status st = quota_check(draft->hold.quota, RESOURCE_DEVICE_BYTES,
                                     size_bytes - block->size_bytes, write->txn.task->err);
        if (st != GPUC_OK)
            return st;
        heap_resize(block, size_bytes);
    }
    draft_note_size(draft);
    return GPUC_OK;
}

gpuc_status draft_fill_allocation(struct write *write)
{
    return draft_resize_block(write, draft_of(write)->hold.block->allocation->memory.size_bytes);
}

gpuc_status draft_add_piece(struct write *write, struct block *piece)
{
    struct task_opener opener = task_opener(write->txn.task);
    struct vector *draft = draft_of(write);
    struct quota *owner = draft->hold.quota;
    gpuc_status st = GPUC_OK;

    if (piece->size_bytes < write_heap(write)->least_piece_bytes)
        st = descriptor_check(owner, write->txn.task->err);
    if (st == GPUC_OK)
        st = block_add_piece(draft->hold.block, piece, owner, &opener.opener);
    if (st == GPUC_OK)
        draft_note_size(draft);
    return st;
}

/*
 * The size of piece to ask for. It takes at most half of the room that the limits leave, so that
 * spare capacity does not crowd others out. But pieces below the heap's least size use up the
 * descriptors, so it is one of those only if there is no room for more.
 */
static uint64_t piece_bytes_to_try(const struct heap *heap, const struct quota *owner,
                                   uint64_t least_bytes, uint64_t wanted_bytes)
{
    uint64_t room_bytes = heap_room_bytes(heap, owner);
    uint64_t size_bytes = max_u64(min_u64(wanted_bytes, room_bytes / 2),
                                  min_u64(heap->least_piece_bytes, room_bytes));

    return max_u64(size_bytes, least_bytes);
}

/* Waits. */
static gpuc_status draft_take_piece(struct write *write, uint64_t least_bytes,
                                    uint64_t wanted_bytes)
{
    struct task *task = write->txn.task;
    struct quota *owner = draft_of(write)->hold.quota;
    uint64_t size_bytes = piece_bytes_to_try(write_heap(write), owner, least_bytes, wanted_bytes);
    struct hold fresh = { 0 };

    /* Other programs share the card, so it can be full before the limits are reached. */
    gpuc_status st = await_whole_block(task, size_bytes, owner, &fresh);
    while (is_shortage(st) && size_bytes > least_bytes) {
        size_bytes = max_u64(size_bytes / 4, least_bytes);
        st = await_whole_block(task, size_bytes, owner, &fresh);
    }
    if (st == GPUC_OK)
        st = draft_add_piece(write, fresh.block);
    if (st == GPUC_OK)
        draft_of(write)->spare_bytes = fresh.block->size_bytes - least_bytes;
    hold_release(&fresh);
    return st;
}

gpuc_status draft_extend(struct write *write, uint64_t least_bytes, uint64_t wanted_bytes)
{
    const struct block *block = draft_of(write)->hold.block;
    gpuc_status st = draft_fill_allocation(write);

    if (st != GPUC_OK && least_bytes <= block->allocation->memory.size_bytes)
        return draft_resize_block(write, round_up(least_bytes, IR_BUFFER_ALIGN));
    if (st != GPUC_OK || least_bytes <= block->size_bytes)
        return st;
    return draft_take_piece(write, least_bytes - block->size_bytes,
                            max_u64(wanted_bytes, least_bytes) - block->size_bytes);
}

/* Choosing between the two */

/* Whether growing to `n_rows` would leave the draft where it is. */
static bool draft_grows_in_place(const struct write *write, uint64_t n_rows)
{
    const struct vector *draft = draft_of(write);

    return block_can_grow(draft->hold.block) &&
           n_rows * type_row_bytes(&draft->type) > heap_small_bytes(write_heap(write));
}

uint64_t draft_rows_ahead(const struct write *write, uint64_t n_rows)
{
    const struct vector *draft = draft_of(write);
    uint64_t row_bytes = max_u64(type_row_bytes(&draft->type), 1);
    uint64_t small_rows = heap_small_bytes(write_heap(write)) / row_bytes;

    if (n_rows <= small_rows)
        return max_u64(n_rows, min_u64(2 * draft->capacity, small_rows));
    /* Only a further piece can be given up again, so a block that can take one starts with no
     * spare. */
    if (!draft_grows_in_place(write, n_rows))
        return n_rows;
    return max_u64(n_rows, draft->capacity + draft->capacity / SPARE_SHARE);
}

bool draft_has_room(const struct write *write, uint64_t n_rows)
{
    const struct vector *draft = draft_of(write);
    const struct block *block = draft->hold.block;

    if (n_rows > draft->capacity)
        return false;

    /* A ring's new rows take the place of old ones, which the last commit or a reader may need. */
    uint64_t end = draft->hold.offset + n_rows * type_row_bytes(&draft->type);
    return !block || !block->is_ring || end - block_first_held(block) <= block->size_bytes;
}

gpuc_status draft_make_room(struct write *write, uint64_t n_rows, uint64_t wanted_rows)
{
    struct vector *draft = draft_of(write);
    uint64_t row_bytes = type_row_bytes(&draft->type);
    uint64_t end = draft->hold.offset + n_rows * row_bytes;

    if (draft_has_room(write, n_rows)) {
        if (draft->spare_bytes)
            draft->spare_bytes = min_u64(draft->spare_bytes, draft->hold.block_bytes - end);
        return GPUC_OK;
    }
    if (draft_grows_in_place(write, n_rows))
        return draft_extend(write, end, draft->hold.offset + wanted_rows * row_bytes);
    return draft_move(write, max_u64(n_rows, type_rows(&draft->type)),
                      max_u64(wanted_rows, draft->capacity));
}

gpuc_status draft_grow(struct write *write, const struct params *params, uint64_t n_rows,
                       enum growth growth)
{
    gpuc_status st = rows_check(write->txn.task, &params->name, &draft_of(write)->type, n_rows);
    if (st != GPUC_OK)
        return st;

    return draft_make_room(write, n_rows,
                           growth == GROW_AHEAD ? draft_rows_ahead(write, n_rows) : n_rows);
}

gpuc_status change_reserve(struct write *write, const struct params *params)
{
    gpuc_status st = draft_derive(write, params, ACCESS_WRITE);

    return st == GPUC_OK ? draft_grow(write, params, params->capacity.value, GROW_EXACTLY) : st;
}

/* Mapping */

/* A mapper gets one whole allocation, and finds the elements at its start. */
gpuc_status draft_isolate(struct write *write)
{
    struct vector *draft = draft_of(write);
    uint64_t row_bytes = type_row_bytes(&draft->type), used_bytes = type_bytes(&draft->type);

    if (!block_can_grow(draft->hold.block) || block_first_piece(draft->hold.block) ||
        draft->hold.offset) {
        gpuc_status st = draft_move_to_whole(write, draft->capacity);
        if (is_shortage(st) && draft->spare_bytes)
            st = draft_move_to_whole(
                write,
                (draft->hold.block_bytes - draft->spare_bytes - draft->hold.offset) / row_bytes);
        if (st != GPUC_OK)
            return st;
    } else if (!LIST_EMPTY(&draft->hold.block->readers) ||
               task_store(write->txn.task)->n_snapshots) {
        /* No old bytes are kept of what a mapper writes, so readers keep the block if there is
         * room. */
        gpuc_status st = draft_move_to_whole(write, draft->capacity);
        if (st != GPUC_OK && !is_shortage(st))
            return st;
    }

    const struct block *block = draft->hold.block;
    return await_copy(write->txn.task, JOB_ZERO, block_address(block, used_bytes), 0,
                      block->allocation->memory.size_bytes - used_bytes);
}
