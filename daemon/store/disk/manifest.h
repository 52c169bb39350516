/*
 * The format of the state folder's manifest, and of the index that it names. docs/durable.md
 * describes both. It touches no file. Loop thread, but a worker may read what the loop leaves
 * alone.
 */
#pragma once

#include "store/names/vector.h"
#include "wire/pack.h"

enum {
    MANIFEST_FORMAT = 1,
    DISK_PAGE_BYTES = 4096, /* Every write starts and ends at a multiple of this. */
    INDEX_PADDING = 0xc0,   /* msgpack's nil. */
};

/* The whole of the file. */
struct manifest {
    char magic[16];
    uint64_t format;
    uint64_t index_number, index_bytes, index_checksum;
    uint64_t last_number; /* No version or id in the index is greater. */
    char store[40];       /* The id of the store whose catalog has taken these vectors over. */
    uint64_t checksum;
};

/* Fill in the magic, the format and the checksum. */
void manifest_seal(struct manifest *manifest);

/* GPUC_E_UNAVAILABLE if the bytes are damaged, or of a later format. */
gpuc_status manifest_unpack(struct manifest *manifest, const char *bytes, size_t size,
                            struct error *err);

/* The checksum of an index to which whole pages are added. An empty one has 0. */
uint64_t index_checksum(uint64_t checksum, const char *pages, size_t size);

/* One entry of the index, as it is stored, so that a rewrite keeps keys that it does not know. */
struct index_entry {
    struct name name;
    bool is_removal;
    struct disk_file *file; /* A reference, once the entry has been unpacked. */
    uint64_t vector_bytes;
    bool has_new_chunks; /* While it is being committed: its file has been written. */
    RB_ENTRY(index_entry) node;
    STAILQ_ENTRY(index_entry) link;
    size_t size;
    char bytes[]; /* The name's text follows them. */
};

STAILQ_HEAD(index_entry_list, index_entry);

/*
 * An entry for a vector whose elements are `copy` in `file`. The name and the attributes are those
 * of `vector` and `life`. These two give NULL if memory runs out, and use `scratch` as they like.
 */
struct index_entry *index_entry_new(struct pack *scratch, const struct vector *vector,
                                    const struct life *life, uint64_t version,
                                    struct disk_file *file, const struct disk_copy *copy);
struct index_entry *index_removal_new(struct pack *scratch, const struct name *name);
void index_entry_free(struct index_entry *entry);

/* The latest entry of each name. To start, zero it. */
struct index {
    RB_HEAD(index_tree, index_entry) entries;
    size_t n_entries;
    uint64_t entry_bytes, vector_bytes;
};

void index_deinit(struct index *index);
void index_apply(struct index *index, struct index_entry *entry); /* Takes the entry. */
struct index_entry *index_next(struct index *index, struct index_entry *entry); /* NULL: first. */

/* Apply the `manifest->index_bytes` of an index file. GPUC_E_UNAVAILABLE if they are damaged. */
gpuc_status index_replay(struct index *index, const struct manifest *manifest, const char *bytes,
                         struct error *err);

/* What index_unpack needs, and keeps from one entry to the next. */
struct index_reading {
    const struct manifest *manifest;
    struct quotas *quotas;
    struct disk_files *files;
    struct creator *latest_creator; /* A reference, or NULL. */
};

/*
 * Check an entry, and give it its file, with the copy. `*vector` describes it, and has no block.
 * The caller unrefs that, even after a failure.
 */
gpuc_status index_unpack(struct index *index, struct index_entry *entry,
                         struct index_reading *reading, struct vector **vector, struct error *err);
