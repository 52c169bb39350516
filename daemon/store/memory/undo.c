#include "store/memory/undo.h"

#include <stdlib.h>

void undo_free(struct undo *undo)
{
    hold_release(&undo->copy);
    hold_release(&undo->target);
    free(undo);
}

uint64_t undo_copy_bytes(const struct undo_layout *layout)
{
    uint64_t size_bytes;

    if (!layout->n_pieces)
        return layout->range.size_bytes;
    if (__builtin_add_overflow(layout->piece_bytes, sizeof(uint64_t), &size_bytes) ||
        __builtin_mul_overflow(size_bytes, layout->n_pieces, &size_bytes))
        return UINT64_MAX;
    return size_bytes;
}

uint64_t undo_bytes_offset(const struct undo_layout *layout)
{
    return layout->n_pieces * sizeof(uint64_t);
}

struct job undo_job(const struct undo_layout *layout, uint64_t copy, struct range window,
                    uint64_t to)
{
    struct range part = range_overlap(layout->range, window);
    struct job job = {
        .kind = JOB_COPY,
        .to = to + (part.offset - window.offset),
        .from = copy + (part.offset - layout->range.offset),
        .size_bytes = part.size_bytes,
    };

    if (layout->n_pieces) {
        job.kind = JOB_SCATTER;
        job.from = copy + undo_bytes_offset(layout);
        job.places = copy;
        job.n_pieces = layout->n_pieces;
        job.piece_bytes = layout->piece_bytes;
        job.window = part.offset - layout->base;
    }
    return job;
}
