/*
 * One version of a named vector. Once it is committed only its marks and times of use change: every
 * write derives a new struct, even a write in place, which shares the old one's block. Loop thread.
 */
#pragma once

#include "store/memory/undo.h"
#include "store/names/disk_file.h"
#include "store/names/life.h"
#include "store/names/name.h"
#include "wire/type.h"

enum { VECTOR_DEFAULT_MODE = 0600, VECTOR_MODE_BITS = 0666 };

struct vector {
    struct name name;
    gpuc_type type;
    uint64_t capacity;    /* In rows. */
    uint64_t first_row;   /* How many rows `keep` has dropped from its front. */
    uint64_t spare_bytes; /* At the end of its last piece, which nobody has asked for. */
    uint64_t version;
    gid_t gid;
    unsigned mode;
    struct hold hold; /* Its quota is the owner's, even if it holds no block. */
    struct life life;
    struct disk_file *file;   /* NULL unless it is durable. */
    struct range overwritten; /* Until its commit: the positions that may have changed in place. */

    uint64_t generation; /* Its block's, when it was committed. */
    struct undo
        *undo; /* Its dirty mark: the writes in place that are under way, the latest first. */
    bool awaits_commit; /* It has been mapped for writing, and no mapper has committed since. */
    bool torn;          /* A write in place began, and did not finish. */

    bool kept_spare; /* It has failed to give up its spare bytes before they were needed. */

    size_t n_refs, n_pins;
    const struct update *staged; /* The update of a large commit that it is a side of, or NULL. */
    RB_ENTRY(vector) node;
    LIST_ENTRY(vector) spare_link; /* In the store's list, if it has spare bytes. */
    char text[];                   /* What `name` points to. */
};

/* The new vector has one reference and no block. Returns NULL if memory runs out. */
struct vector *vector_new(const struct name *name, const gpuc_type *type, struct quota *owner);

/* A copy that shares the block, under a name of the same owner. NULL if memory runs out. */
struct vector *vector_derive(const struct vector *from, const struct name *name);

struct vector *vector_ref(struct vector *vector); /* Takes NULL. */
void vector_unref(struct vector *vector);         /* Takes NULL. */

/* A pin keeps a vector's description, but lets its memory, creator and lifeline go. */
struct vector *vector_pin(struct vector *vector);
void vector_unpin(struct vector *vector);

/* How many names a vector is charged as. Nothing else would bound the host memory of its fields. */
static inline uint64_t type_weight(const gpuc_type *type)
{
    enum { FIELDS_PER_NAME = 8 };

    return 1 + (type->record ? type->record->n_fields / FIELDS_PER_NAME : 0);
}

/* Put a vector that is not committed yet at the start of a block, if its owner's quota allows. */
gpuc_status vector_set_block(struct vector *vector, struct block *block, struct error *err);

static inline uint64_t vector_capacity_bytes(const struct vector *vector)
{
    return vector->capacity * type_row_bytes(&vector->type);
}

/* Where its elements are in its block. */
static inline struct range vector_range(const struct vector *vector)
{
    return (struct range){ vector->hold.offset, type_bytes(&vector->type) };
}

/* Where its elements are among all that it has ever had: see disk_file.h. */
static inline struct range vector_positions(const struct vector *vector)
{
    return (struct range){ vector->first_row * type_row_bytes(&vector->type),
                           type_bytes(&vector->type) };
}

/* Note that some bytes of a draft will change. They count from its first element. */
static inline void vector_note_overwrite(struct vector *draft, struct range part)
{
    part.offset += vector_positions(draft).offset;
    if (part.size_bytes)
        draft->overwritten = range_hull(draft->overwritten, part);
}

/* Whether a write in place is under way that has kept no old bytes. */
static inline bool vector_may_tear(const struct vector *vector)
{
    return vector->undo && !vector->undo->copy.block;
}

/* Takes NULL, so that a walk through the store can test its next vector at once. */
static inline bool prefix_covers(const struct prefix *prefix, const struct vector *vector)
{
    return vector && prefix_has(prefix, &vector->name);
}

/* When it was last read, written or mapped. */
struct moment vector_last_use(const struct vector *vector);

/* Whether a client that mapped it for writing has gone with no commit, perhaps in mid-write. */
static inline bool vector_is_uncommitted(const struct vector *vector)
{
    return vector->awaits_commit &&
           !(vector->hold.block && vector->hold.block->n_writable_mappings);
}

static inline uint64_t vector_weight(const struct vector *vector)
{
    return vector ? type_weight(&vector->type) : 0;
}

/* Whether its memory failed to survive a restart. */
bool vector_is_lost(const struct vector *vector);

/* Whether its elements cannot be read. */
static inline bool vector_is_damaged(const struct vector *vector)
{
    return vector->torn || vector_is_lost(vector);
}

/* The allocation that it lies or starts in. NULL if it has no device memory. */
static inline struct allocation *vector_allocation(const struct vector *vector)
{
    return vector->hold.block ? vector->hold.block->allocation : NULL;
}

/* Whether a client may have it mapped. */
bool vector_is_exposed(const struct vector *vector);
