/*
 * The arithmetic of a vector's copy on disk: where its chunks lie, and which of them a later
 * version can keep. It touches no file. Any thread.
 */
#pragma once

#include "store/names/vector.h"

/* It has one reference, and zeroed chunks. `skip_bytes` is less than a chunk. NULL if memory runs
 * out. */
struct disk_copy *disk_copy_new(const gpuc_type *type, uint64_t skip_bytes);

uint64_t disk_copy_count_chunks(const gpuc_type *type, uint64_t skip_bytes);

/* The size of a run of chunks. Only the copy's last chunk is short. */
uint64_t disk_copy_run_bytes(const struct disk_copy *copy, size_t first, size_t n_chunks);

/* The positions of those bytes. */
struct range disk_copy_run_positions(const struct disk_copy *copy, size_t first, size_t n_chunks);

/* The least size that its file can have. */
uint64_t disk_copy_file_bytes(const struct disk_copy *copy);

/* Whether it has these rows, if perhaps with other values. */
bool disk_copy_has_rows_of(const struct disk_copy *copy, const struct vector *vector);

/*
 * These three compare a copy, which may be NULL, with a later version in which the positions
 * `changed` have been overwritten. They tell whether the elements are the same; about how much has
 * to be written; and a part of the vector that holds every chunk that a plan would make due.
 */
bool disk_copy_is_current(const struct disk_copy *copy, const struct vector *vector,
                          struct range changed);
uint64_t disk_copy_lag_bytes(const struct disk_copy *copy, const struct vector *vector,
                             struct range changed);
struct range disk_copy_due_span(const struct disk_copy *copy, const struct vector *vector,
                                struct range changed);

/* How a new copy stands to the one before it. */
struct disk_plan {
    struct disk_copy *copy;
    /* The earlier chunks that lay where its first ones lie. A due one may prove to be the same. */
    const struct disk_chunk *formers;
    size_t n_formers;
};

/*
 * Plan a copy of `vector`, which keeps the chunks of `former` that lie outside `changed`. The
 * others are due. `former` may be NULL. Returns false if memory runs out.
 */
bool disk_copy_plan(struct disk_plan *plan, const struct disk_copy *former,
                    const struct vector *vector, struct range changed);
