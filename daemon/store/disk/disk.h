/*
 * The state folder as a whole, and the order of writes and syncs that makes it outlast a power cut.
 * Nothing that the manifest names is ever overwritten. A commit goes:
 *
 *     1. New chunks are in free slots of the vectors' files. Sync those files.
 *     2. Add the entries behind the index's end, and sync it. Sync the folder, if a file is new.
 *     3. Write and sync a new manifest, and rename it into place. That is the commit.
 *     4. Sync the folder. Only then may what the old manifest named be freed, or written over.
 *
 * The functions block. One task at a time calls them, on a worker, and the loop leaves `manifest`
 * and `index` alone meanwhile.
 */
#pragma once

#include "store/disk/folder.h"
#include "store/disk/manifest.h"

struct disk {
    struct folder folder;
    struct manifest manifest;
    struct index index;
    /* A power cut would leave `manifest`. Until then it might leave an earlier one. */
    bool is_settled;
};

/* Read the manifest and replay the index. GPUC_E_UNAVAILABLE if they are damaged. */
gpuc_status disk_read(struct disk *disk, struct error *err);

/* See which of the index's files are on the disk, and delete those that a crash has left over. */
gpuc_status disk_sweep(struct disk *disk, struct disk_files *files, struct error *err);

/* Put a store's id in the manifest. If that cannot be written now, the disk is left unsettled. */
void disk_claim(struct disk *disk, const char *store_id);

/* Write `manifest` once more, if it is not settled. */
gpuc_status disk_settle(struct disk *disk, struct error *err);

struct disk_commit {
    struct index_entry_list entries;
    uint64_t last_number;

    bool has_taken_effect; /* It may have, even after a failure, but the disk is then unsettled. */
    uint64_t written_bytes;
};

/* The disk must be settled. If this takes effect, the caller applies the entries to the index. */
gpuc_status disk_commit(struct disk *disk, struct disk_commit *commit, struct error *err);

/* Start a new index file, if most of the old one is out of date. The disk must be settled. */
gpuc_status disk_shorten_index(struct disk *disk, uint64_t *written_bytes, struct error *err);
