/*
 * A durable vector's file, as the daemon knows it. All versions that derive from one another share
 * it, through appends, writes in place and renames; a put starts a new one. The file is deleted
 * once no vector, reader or entry of the index refers to it. Loop thread.
 *
 * A position counts bytes from the vector's very first row, even if a window has dropped that. So
 * a byte keeps its position for as long as it is in the vector.
 */
#pragma once

#include <stdbool.h>

#include <bsd/sys/queue.h>

#include "gpuclient.h"
#include "store/base/range.h"
#include "store/base/tree.h"

enum { DISK_CHUNK_BYTES = 256 << 10 };

struct disk_chunk {
    uint64_t checksum;
    uint32_t slot;
    bool is_due; /* In a copy that is being made: it may have changed, and `slot` is a free one. */
};

/*
 * One version of a vector as it lies in its file. The elements are cut into chunks, each of which
 * has a slot of the file. A chunk that changes goes to another slot, so the last version stays
 * whole until the manifest has stopped naming it.
 */
struct disk_copy {
    size_t n_refs;
    gpuc_type type;
    uint64_t version, first_row;
    uint64_t skip_bytes; /* In the first chunk, ahead of the first row. */
    size_t n_chunks;
    struct disk_chunk chunks[];
};

void disk_copy_unref(struct disk_copy *copy); /* Takes NULL. */

struct disk_file {
    uint64_t id;               /* From the counter of allocation ids. */
    struct vector *vector;     /* The committed vector that has it, or NULL. */
    struct index_entry *entry; /* What the disk says of it, or NULL. */
    struct disk_copy *copy;    /* What it holds, or NULL. */
    bool is_on_disk;           /* An empty vector needs no file. */

    /*
     * If its vector was damaged before the disk had any of it: a reference to the file of the
     * vector that it replaced. The disk keeps that one under the name, until this one next changes.
     */
    struct disk_file *stand_in;

    /* The rest is the backlog's: see store/disk/backlog.h. */
    struct saving *saving;       /* Its part in the checkpoint that is under way, or NULL. */
    struct range changed, taken; /* Overwritten since that checkpoint took it, and before. */
    uint64_t lag_bytes;
    bool is_queued;
    bool is_contested; /* A writer has overtaken a checkpoint, so the next one locks the name. */
    TAILQ_ENTRY(disk_file) link; /* In the backlog's queue, or among the unwanted. */

    size_t n_refs;
    struct disk_files *all;
    RB_ENTRY(disk_file) node;
};

TAILQ_HEAD(disk_file_list, disk_file);

struct disk_files {
    RB_HEAD(disk_file_tree, disk_file) by_id;
    struct disk_file_list unwanted; /* They have no reference left, and are still on the disk. */
    void (*on_work)(void *context); /* There is something to write or delete. It may be NULL. */
    void *context;
};

void disk_files_init(struct disk_files *files);

/* Free a list of unwanted files. That deletes nothing. */
void disk_files_free(struct disk_file_list *unwanted);

void disk_files_announce_work(const struct disk_files *files);

struct disk_file *disk_files_find(struct disk_files *files, uint64_t id); /* NULL if none. */

/* In order of id: the file after `file`, or for NULL the first. */
struct disk_file *disk_files_next(struct disk_files *files, struct disk_file *file);

/* A reference to the file with this id, which may be new. NULL if memory runs out. */
struct disk_file *disk_files_get(struct disk_files *files, uint64_t id);

struct disk_file *disk_file_ref(struct disk_file *file); /* Takes NULL. */
void disk_file_unref(struct disk_file *file);            /* Takes NULL. */

/* It takes over the reference to `copy`, which may be NULL. */
void disk_file_set_copy(struct disk_file *file, struct disk_copy *copy);

static inline bool disk_file_has_chunks(const struct disk_file *file)
{
    return file->copy && file->copy->n_chunks;
}

/* Whether the disk has yet to get some commit. Takes NULL. */
static inline bool disk_file_is_behind(const struct disk_file *file)
{
    return file && (file->is_queued || file->saving);
}
