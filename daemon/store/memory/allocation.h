/*
 * One allocation of device memory. The supervisor holds a copy of its descriptor, and so keeps the
 * memory alive from one daemon to the next. Loop thread, unless a function says otherwise.
 */
#pragma once

#include "store/memory/extents.h"
#include "store/memory/recycler.h"

/* The catalog holds these numbers: append, never renumber. */
enum allocation_kind {
    ALLOCATION_SLAB = 0,    /* Shared by small blocks. */
    ALLOCATION_WHOLE = 1,   /* Holds one block at a time. */
    ALLOCATION_EXPOSED = 2, /* A whole one that a client may have mapped, so it is never reused. */
    ALLOCATION_PACK = 3,    /* Exposed too. It holds the vectors of one prefix. */
};

/* Those who have mapped an allocation, and have not said that they have unmapped it. */
struct mappers {
    uint64_t n_all, n_writers;
};

/* What an exposed allocation has besides. exposure.h keeps it. */
struct exposure {
    struct exposures *all;
    struct quota *owner;
    struct mappers mappers;
    uint64_t n_members; /* How many vectors a pack was made for. */
    uint64_t gap_bytes; /* What those that have left it had. */
    TAILQ_ENTRY(allocation) link;
};

struct allocation {
    uint64_t id; /* Once a commit has named it, no other allocation gets the same id. */
    enum allocation_kind kind;
    struct memory memory;

    /* The heap's own, on the loop thread. */
    struct heap *heap;
    struct exposure exposure;
    uint64_t used_bytes; /* In its blocks. */
    LIST_ENTRY(allocation) slab_link;
    struct region region;
    struct recyclable recyclable;
};

/* A lost allocation is one that the catalog names, but that this daemon could not import. */
static inline bool allocation_is_lost(const struct allocation *allocation)
{
    return allocation->memory.address == 0;
}

/* Whether it has ever been handed to a client, who could therefore write to it at any time. */
static inline bool allocation_is_exposed(const struct allocation *allocation)
{
    return allocation->kind == ALLOCATION_EXPOSED || allocation->kind == ALLOCATION_PACK;
}

/* Whether a client may be using it, so that its values must not move. */
static inline bool allocation_stays_put(const struct allocation *allocation)
{
    return allocation->exposure.mappers.n_all > 0;
}

/* Unmap it and close its descriptor. This enters the driver: call it on a worker, or at exit. */
void allocation_close(struct allocation *allocation, struct backend *be);

/* An allocation's name in the descriptor store. */
struct allocation_name {
    char text[32];
};

struct allocation_name allocation_name(uint64_t id);
