#include "store/disk/copy.h"

#include <stdlib.h>

uint64_t disk_copy_count_chunks(const gpuc_type *type, uint64_t skip_bytes)
{
    return round_up(skip_bytes + type_bytes(type), DISK_CHUNK_BYTES) / DISK_CHUNK_BYTES;
}

struct disk_copy *disk_copy_new(const gpuc_type *type, uint64_t skip_bytes)
{
    size_t n_chunks = disk_copy_count_chunks(type, skip_bytes);
    struct disk_copy *copy = calloc(1, sizeof *copy + n_chunks * sizeof *copy->chunks);

    if (!copy || !type_copy(&copy->type, type)) {
        free(copy);
        return NULL;
    }
    copy->n_refs = 1;
    copy->skip_bytes = skip_bytes;
    copy->n_chunks = n_chunks;
    return copy;
}

uint64_t disk_copy_run_bytes(const struct disk_copy *copy, size_t first, size_t n_chunks)
{
    uint64_t end = copy->skip_bytes + type_bytes(&copy->type);

    return min_u64(n_chunks * DISK_CHUNK_BYTES, end - first * DISK_CHUNK_BYTES);
}

uint64_t disk_copy_file_bytes(const struct disk_copy *copy)
{
    uint64_t size_bytes = 0;

    for (size_t i = 0; i < copy->n_chunks; i++) {
        uint64_t start = (uint64_t)copy->chunks[i].slot * DISK_CHUNK_BYTES;

        size_bytes = max_u64(size_bytes, start + disk_copy_run_bytes(copy, i, 1));
    }
    return size_bytes;
}

bool disk_copy_has_rows_of(const struct disk_copy *copy, const struct vector *vector)
{
    return copy->first_row == vector->first_row &&
           type_rows(&copy->type) == type_rows(&vector->type) &&
           type_bytes(&copy->type) == type_bytes(&vector->type);
}

static struct range disk_copy_positions(const struct disk_copy *copy)
{
    return (struct range){ copy->first_row * type_row_bytes(&copy->type), type_bytes(&copy->type) };
}

struct range disk_copy_run_positions(const struct disk_copy *copy, size_t first, size_t n_chunks)
{
    uint64_t start = disk_copy_positions(copy).offset - copy->skip_bytes;

    return (struct range){ start + first * DISK_CHUNK_BYTES,
                           disk_copy_run_bytes(copy, first, n_chunks) };
}

bool disk_copy_is_current(const struct disk_copy *copy, const struct vector *vector,
                          struct range changed)
{
    return copy && disk_copy_has_rows_of(copy, vector) &&
           !range_overlap(changed, vector_positions(vector)).size_bytes;
}

/* A window that is smaller than a chunk does better to start afresh than to drag one along. */
static bool disk_copy_continues(const struct disk_copy *copy, const struct vector *vector)
{
    struct range wanted = vector_positions(vector);

    return copy && wanted.size_bytes >= DISK_CHUNK_BYTES &&
           wanted.offset - disk_copy_positions(copy).offset < type_bytes(&copy->type);
}

struct range disk_copy_due_span(const struct disk_copy *copy, const struct vector *vector,
                                struct range changed)
{
    struct range wanted = vector_positions(vector), span = range_overlap(changed, wanted);
    if (!disk_copy_continues(copy, vector))
        return wanted;

    /* If the end has moved, the chunk with the last byte that both have may change its size. */
    uint64_t old_end = range_end(disk_copy_positions(copy)), end = range_end(wanted);
    uint64_t last_shared = min_u64(old_end, end) - 1;
    if (old_end != end)
        span = range_hull(span, (struct range){ last_shared, end - last_shared });
    if (!span.size_bytes)
        return (struct range){ wanted.offset };

    uint64_t start = span.offset - min_u64(span.offset, DISK_CHUNK_BYTES);
    return range_overlap((struct range){ start, range_end(span) - start + DISK_CHUNK_BYTES },
                         wanted);
}

uint64_t disk_copy_lag_bytes(const struct disk_copy *copy, const struct vector *vector,
                             struct range changed)
{
    struct range wanted = vector_positions(vector);
    struct range had =
        copy ? range_overlap(disk_copy_positions(copy), wanted) : (struct range){ 0 };

    return wanted.size_bytes - had.size_bytes + range_overlap(had, changed).size_bytes;
}

/* Give each due chunk one of the lowest slots that `former` does not use. */
static bool disk_copy_assign_slots(struct disk_copy *copy, const struct disk_copy *former)
{
    size_t n_former = former ? former->n_chunks : 0, n_slots = n_former + copy->n_chunks;
    bool *is_used = calloc(n_slots + 1, sizeof *is_used);
    uint32_t slot = 0;

    if (!is_used)
        return false;
    for (size_t i = 0; i < n_former; i++)
        if (former->chunks[i].slot < n_slots)
            is_used[former->chunks[i].slot] = true;
    for (size_t i = 0; i < copy->n_chunks; i++) {
        if (!copy->chunks[i].is_due)
            continue;
        while (is_used[slot])
            slot++;
        copy->chunks[i].slot = slot++;
    }
    free(is_used);
    return true;
}

bool disk_copy_plan(struct disk_plan *plan, const struct disk_copy *former,
                    const struct vector *vector, struct range changed)
{
    struct range wanted = vector_positions(vector);
    changed = range_overlap(changed, wanted);

    bool continues = disk_copy_continues(former, vector);
    uint64_t lead_bytes =
        continues ? wanted.offset - disk_copy_run_positions(former, 0, 0).offset : 0;
    size_t n_dropped = lead_bytes / DISK_CHUNK_BYTES;

    struct disk_copy *copy = disk_copy_new(&vector->type, lead_bytes % DISK_CHUNK_BYTES);
    if (!copy)
        return false;
    copy->version = vector->version;
    copy->first_row = vector->first_row;
    *plan = (struct disk_plan){ copy, continues ? former->chunks + n_dropped : NULL,
                                continues ? former->n_chunks - n_dropped : 0 };

    for (size_t i = 0; i < copy->n_chunks; i++) {
        struct range chunk = disk_copy_run_positions(copy, i, 1);

        if (i < plan->n_formers && !range_overlap(chunk, changed).size_bytes &&
            chunk.size_bytes == disk_copy_run_bytes(former, n_dropped + i, 1))
            copy->chunks[i] = plan->formers[i];
        else
            copy->chunks[i].is_due = true;
    }
    if (disk_copy_assign_slots(copy, former))
        return true;
    disk_copy_unref(copy);
    return false;
}
