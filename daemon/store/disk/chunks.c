#include "store/disk/chunks.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "store/disk/manifest.h"

static uint64_t slot_offset(uint64_t slot)
{
    return slot * DISK_CHUNK_BYTES;
}

static char *run_chunk_bytes(const struct chunk_run *run, size_t i)
{
    return run->bytes + (i - run->first) * DISK_CHUNK_BYTES;
}

static uint64_t run_chunk_checksum(const struct chunk_run *run, size_t i)
{
    return XXH3_64bits(run_chunk_bytes(run, i), disk_copy_run_bytes(run->copy, i, 1));
}

/* How many of the run's chunks, from `i` on, can go in one transfer. */
static size_t run_count_adjacent(const struct chunk_run *run, size_t i)
{
    const struct disk_chunk *chunks = run->copy->chunks;
    size_t n = 1;

    while (i + n < run->first + run->n_chunks && chunks[i + n].slot == chunks[i].slot + n &&
           chunks[i + n].is_due == chunks[i].is_due)
        n++;
    return n;
}

/* A file that should be there is never made again, since it would lack the chunks that are kept. */
static int open_for_writing(const struct folder *folder, const char *name, bool is_new_file)
{
    return folder_open_file(folder, name, O_WRONLY | O_DIRECT | (is_new_file ? O_CREAT : 0));
}

static gpuc_status file_too_short(const struct folder *folder, const char *name, struct error *err)
{
    return error_set(err, GPUC_E_LOST, "%s/%s is damaged: it is too short", folder->path, name);
}

/* Any other error says nothing about the file, and may pass. */
static gpuc_status open_fail(const struct folder *folder, const char *name, struct error *err)
{
    if (errno == ENOENT)
        return error_set(err, GPUC_E_LOST, "%s/%s is missing", folder->path, name);
    return folder_fail(folder, "open", name, err);
}

/*
 * Writes into room that is there already can also go side by side, where those at the end cannot.
 */
static bool file_reserve(int fd, const struct disk_plan *plan)
{
    const struct disk_copy *copy = plan->copy;
    uint64_t start = slot_offset(copy->chunks[plan->n_formers].slot);
    uint64_t end = slot_offset(copy->chunks[copy->n_chunks - 1].slot) +
                   disk_copy_run_bytes(copy, copy->n_chunks - 1, 1);

    return fallocate(fd, 0, (off_t)start, (off_t)(round_up(end, DISK_PAGE_BYTES) - start)) == 0 ||
           errno == EOPNOTSUPP;
}

gpuc_status chunks_prepare(const struct folder *folder, const struct disk_file *file,
                           const struct disk_plan *plan, struct error *err)
{
    struct file_name name = file_name_of(VECTOR_PREFIX, file->id);
    bool is_new_file = !disk_file_has_chunks(file);
    bool grows = plan->copy->n_chunks > plan->n_formers + 1;
    gpuc_status st = GPUC_OK;

    if (is_new_file && !grows)
        return GPUC_OK;

    int fd = open_for_writing(folder, name.text, is_new_file);
    if (fd < 0)
        return is_new_file ? folder_fail(folder, "write", name.text, err)
                           : open_fail(folder, name.text, err);
    if (!is_new_file && (uint64_t)lseek(fd, 0, SEEK_END) < disk_copy_file_bytes(file->copy))
        st = file_too_short(folder, name.text, err);
    else if (grows && !file_reserve(fd, plan))
        st = folder_fail(folder, "write", name.text, err);
    close(fd);
    return st;
}

gpuc_status chunks_write(const struct folder *folder, const struct chunk_run *run,
                         const struct disk_plan *plan, bool is_new_file, uint64_t *written_bytes,
                         struct error *err)
{
    struct disk_chunk *chunks = run->copy->chunks;
    struct file_name name = file_name_of(VECTOR_PREFIX, run->file_id);
    size_t end = run->first + run->n_chunks;

    /* The buffer has held other users' bytes, which must not fill up the last page. */
    uint64_t run_bytes = disk_copy_run_bytes(run->copy, run->first, run->n_chunks);
    memset(run->bytes + run_bytes, 0, round_up(run_bytes, DISK_PAGE_BYTES) - run_bytes);

    for (size_t i = run->first; i < end; i++) {
        chunks[i].checksum = run_chunk_checksum(run, i);
        if (i < plan->n_formers && chunks[i].checksum == plan->formers[i].checksum)
            chunks[i] = plan->formers[i];
    }

    int fd = open_for_writing(folder, name.text, is_new_file);
    bool ok = fd >= 0;
    *written_bytes = 0;
    for (size_t i = run->first, n; ok && i < end; i += n) {
        n = run_count_adjacent(run, i);
        if (!chunks[i].is_due)
            continue;

        uint64_t size = round_up(disk_copy_run_bytes(run->copy, i, n), DISK_PAGE_BYTES);
        ok = file_write(fd, run_chunk_bytes(run, i), size, slot_offset(chunks[i].slot));
        *written_bytes += ok ? size : 0;
    }
    for (size_t i = run->first; i < end; i++)
        chunks[i].is_due = false;

    gpuc_status st = ok ? GPUC_OK : folder_fail(folder, "write", name.text, err);
    if (fd >= 0)
        close(fd);
    return st;
}

gpuc_status chunks_read(const struct folder *folder, const struct chunk_run *run, struct error *err)
{
    const struct disk_chunk *chunks = run->copy->chunks;
    struct file_name name = file_name_of(VECTOR_PREFIX, run->file_id);
    size_t end = run->first + run->n_chunks;
    gpuc_status st = GPUC_OK;

    int fd = folder_open_file(folder, name.text, O_RDONLY | O_DIRECT);
    if (fd < 0)
        return open_fail(folder, name.text, err);
    for (size_t i = run->first, n; st == GPUC_OK && i < end; i += n) {
        n = run_count_adjacent(run, i);

        size_t wanted = disk_copy_run_bytes(run->copy, i, n);
        size_t size = round_up(wanted, DISK_PAGE_BYTES);
        if (!file_read(fd, run_chunk_bytes(run, i), &size, slot_offset(chunks[i].slot)))
            st = folder_fail(folder, "read", name.text, err);
        else if (size < wanted)
            st = file_too_short(folder, name.text, err);
    }
    close(fd);

    for (size_t i = run->first; st == GPUC_OK && i < end; i++)
        if (run_chunk_checksum(run, i) != chunks[i].checksum)
            st = error_set(err, GPUC_E_LOST, "%s/%s is damaged: it fails its checksum",
                           folder->path, name.text);
    return st;
}

static int slot_order(const void *a, const void *b)
{
    return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

/* Punch a hole in each gap between the copy's slots, and cut off what follows the last. */
static bool file_free_other_slots(int fd, const struct disk_copy *copy)
{
    uint32_t *slots = reallocarray(NULL, copy->n_chunks, sizeof *slots);
    uint64_t free_from = 0;

    if (!slots)
        return false;
    for (size_t i = 0; i < copy->n_chunks; i++)
        slots[i] = copy->chunks[i].slot;
    qsort(slots, copy->n_chunks, sizeof *slots, slot_order);

    for (size_t i = 0; i < copy->n_chunks; free_from = (uint64_t)slots[i++] + 1)
        if (slots[i] > free_from)
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)slot_offset(free_from),
                      (off_t)slot_offset(slots[i] - free_from));
    free(slots);

    off_t size = (off_t)round_up(disk_copy_file_bytes(copy), DISK_PAGE_BYTES);
    return lseek(fd, 0, SEEK_END) <= size || ftruncate(fd, size) == 0;
}

void chunks_keep_only(const struct folder *folder, uint64_t file_id, const struct disk_copy *copy)
{
    struct file_name name = file_name_of(VECTOR_PREFIX, file_id);

    if (!copy || !copy->n_chunks) {
        unlinkat(folder->fd, name.text, 0);
        return;
    }

    int fd = folder_open_file(folder, name.text, O_WRONLY);
    if (fd >= 0) {
        file_free_other_slots(fd, copy);
        close(fd);
    }
}
