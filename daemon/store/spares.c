#include "store/spares.h"

#include "store/memory/pieces.h"

uint64_t spare_freeable_bytes(const struct heap *heap, const struct vector *vector)
{
    if (vector_is_damaged(vector))
        return 0;
    return vector->spare_bytes - vector->spare_bytes % heap->backend->granularity_bytes;
}

uint64_t spare_fitted_bytes(const struct heap *heap, const struct vector *vector)
{
    const struct piece *last = block_last_piece(vector->hold.block);

    while (last->start >= vector->hold.block_bytes) /* A write under way has added these. */
        last = TAILQ_PREV(last, piece_list, link);
    return vector->hold.block_bytes - last->start - spare_freeable_bytes(heap, vector);
}

static uint64_t unused_bytes(const struct heap *heap)
{
    return heap->limit_bytes - min_u64(heap->used_bytes, heap->limit_bytes);
}

struct spare_survey spares_survey(struct store *store, const struct quota *owner)
{
    const struct heap *heap = &store->heap;
    struct spare_survey survey = { 0 };
    struct vector *vector;

    LIST_FOREACH(vector, &store->with_spare, spare_link) {
        uint64_t size_bytes = spare_freeable_bytes(heap, vector);

        if (!size_bytes || (owner && vector->hold.quota != owner))
            continue;
        survey.total_bytes += size_bytes;
        if (spare_fitted_bytes(heap, vector) <= unused_bytes(heap) &&
            (!survey.best || size_bytes > spare_freeable_bytes(heap, survey.best)))
            survey.best = vector;
    }
    return survey;
}

struct vector *spares_find_at_risk(struct store *store, uint64_t size_bytes)
{
    const struct heap *heap = &store->heap;
    uint64_t taken_bytes = size_bytes <= heap_small_bytes(heap) ? heap->slab_bytes : size_bytes;
    uint64_t room_bytes = unused_bytes(heap),
             left_bytes = room_bytes - min_u64(taken_bytes, room_bytes);
    struct vector *vector;

    /* A piece that has spare bytes is a small share of its vector, so mostly none is at risk. */
    if (size_bytes > room_bytes || left_bytes > heap->limit_bytes / 4)
        return NULL;
    LIST_FOREACH(vector, &store->with_spare, spare_link) {
        uint64_t fitted_bytes = spare_fitted_bytes(heap, vector);

        /*
         * Less than the request's own size is not worth a copy, and may be meant for that upload.
         */
        if (!vector->kept_spare && fitted_bytes > left_bytes && fitted_bytes <= room_bytes &&
            spare_freeable_bytes(heap, vector) > size_bytes)
            return vector;
    }
    return NULL;
}
