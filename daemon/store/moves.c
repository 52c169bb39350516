#include "store/moves.h"

#include <assert.h>

#include "store/disk/copy.h"

gpuc_status store_move(struct store *store, struct block *block, struct block *other,
                       struct error *err)
{
    struct vector *vector = block->vector;
    gpuc_status st = GPUC_OK;

    assert(!block->n_staged);
    block_exchange_memory(block, other);
    if (vector)
        st = store_record_move(store, vector, err);
    if (st != GPUC_OK)
        block_exchange_memory(block, other);
    store_tidy(store, st == GPUC_OK);
    return st;
}

struct range block_live_range(const struct block *block)
{
    if (!block->vector)
        return (struct range){ 0, block->size_bytes };

    uint64_t end = range_end(vector_range(block->vector));
    uint64_t start = max_u64(block_first_held(block), end - min_u64(end, block->size_bytes));
    return (struct range){ start, end - start };
}

bool store_has_on_disk(const struct store *store, const struct block *block)
{
    const struct vector *vector = block->vector;
    const struct disk_file *file = vector ? vector->file : NULL;

    /* A mapper's writes reach the disk only with its commit. */
    return file && store_has_disk(store) && !disk_file_is_behind(file) &&
           disk_file_has_chunks(file) && disk_copy_has_rows_of(file->copy, vector) &&
           !vector->torn && !vector->awaits_commit &&
           block_live_range(block).offset == vector->hold.offset;
}
