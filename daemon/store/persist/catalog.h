/*
 * The contents of the catalog's commits, as msgpack: packing them, and adding them up again in
 * recovery. docs/catalog.md has the format. Loop thread.
 */
#pragma once

#include "store/names/vector.h"
#include "store/persist/life_codec.h"

/* The last numbers given out, so that none is given again. */
struct catalog_counters {
    uint64_t version, allocation;
};

/* A large commit is written in parts that share an id. An `id` of 0 means a whole commit. */
struct catalog_part {
    uint64_t id;
    bool is_last;
};

/* Start a commit. Exactly `n_entries` vectors and removals must then be packed. */
void catalog_pack_commit(struct pack *commit, struct catalog_counters counters,
                         struct catalog_part part, size_t n_entries);
void catalog_pack_vector(struct pack *commit, const struct vector *vector);
void catalog_pack_removal(struct pack *commit, const struct name *name);

/* An entry that only adds the latest undo to the vector's dirty mark. */
void catalog_pack_mark(struct pack *commit, const struct vector *vector);

/* The kind of a place in a file of the host tier. The others are those of allocations. */
enum { CATALOG_HOST_FILE = 16 };

/* Where a block is. An entry has one for each block that it names, under whichever key. */
struct catalog_place {
    uint64_t allocation, allocation_bytes, kind, offset, size_bytes;
    struct hold hold;    /* Recovery's hold on the block, which catalog_deinit releases. */
    struct extent *part; /* In a host file it has this instead, until an image takes it. */
    LIST_ENTRY(catalog_place) link;
    struct catalog_place *next_piece;
};

/* Old bytes that recovery has to put back. */
struct catalog_undo {
    struct undo_layout layout;
    struct catalog_place *copy;
    struct catalog_undo *older;
};

struct catalog_entry {
    struct vector *vector; /* It has no block yet. */
    LIST_HEAD(, catalog_place) places;
    struct catalog_place *place; /* The vector's own, or NULL if it has no memory. */
    struct catalog_undo *undo;   /* The latest, or NULL. */
    uint64_t offset;             /* Of the first row, in the pieces that start with `place`. */
    uint64_t away_bytes;         /* The size of its block, if that is not on the device. */
    struct catalog_place *image; /* The first part of its image, if it is on the host. */
    struct range image_range;
    bool is_on_host, is_ring;
    struct mappers mappers; /* If it is exposed: 1 for each kind that it may have had. */
    uint64_t n_members;     /* Of its pack. */
    uint64_t file_id;       /* 0 unless it is durable. */
    struct lifeline_key lifeline;
    RB_ENTRY(catalog_entry) node;
};

/* The state after the commits that have been applied. To start, zero it and set `quotas`. */
struct catalog {
    struct quotas *quotas;
    struct catalog_counters counters;
    size_t n_entries, n_places;
    struct creator *latest_creator;
    RB_HEAD(catalog_tree, catalog_entry) entries;

    /* The parts so far of the large commit that was last begun. They point into the journal. */
    uint64_t open_id;
    size_t n_parts;
    struct held_part {
        const char *bytes;
        size_t size;
    } * parts;
};

void catalog_deinit(struct catalog *catalog);

/* A journal_reader. It fails with GPUC_E_UNAVAILABLE if the commit is malformed. */
gpuc_status catalog_apply(void *catalog, const char *commit, size_t size, struct error *err);

/* In order of name: the entry after `entry`, or for NULL the first. */
struct catalog_entry *catalog_next(struct catalog *catalog, struct catalog_entry *entry);

/*
 * List the places by allocation and then by offset, and check that no two overlap. The list ends
 * with NULL, and the caller frees it.
 */
gpuc_status catalog_sort(struct catalog *catalog, struct catalog_place ***sorted,
                         struct error *err);
