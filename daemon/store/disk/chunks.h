/*
 * The chunks in a vector's file: writing them, reading and checking them, and giving back the slots
 * that nothing uses. All of these block, so they run on the disk's workers. They bypass the page
 * cache, since the device is the cache.
 */
#pragma once

#include "store/disk/copy.h"
#include "store/disk/folder.h"

/* Some chunks that follow one another in a copy, and so in memory. */
struct chunk_run {
    uint64_t file_id;
    struct disk_copy *copy;
    size_t first, n_chunks;
    char *bytes; /* Aligned to a page, with room for whole chunks. */
};

/*
 * Before a plan is written: claim the room for the chunks that it adds. GPUC_E_LOST if the file
 * that it means to keep chunks of is missing or too short.
 */
gpuc_status chunks_prepare(const struct folder *folder, const struct disk_file *file,
                           const struct disk_plan *plan, struct error *err);

/*
 * Give the run's chunks, which are due, their checksums. One that has that of its former chunk
 * takes that one's slot, and the rest are written. `written_bytes` says how much that was.
 */
gpuc_status chunks_write(const struct folder *folder, const struct chunk_run *run,
                         const struct disk_plan *plan, bool is_new_file, uint64_t *written_bytes,
                         struct error *err);

/* GPUC_E_LOST if the file is missing, too short, or not what was written. */
gpuc_status chunks_read(const struct folder *folder, const struct chunk_run *run,
                        struct error *err);

/* Free the rest of the file, or for no chunks delete it. `copy` may be NULL. It is only thrift. */
void chunks_keep_only(const struct folder *folder, uint64_t file_id, const struct disk_copy *copy);
