/*
 * The pinned pool, which lends segments to clients as buffers. Loop thread.
 *
 * A descriptor cannot be taken back from a client, so a segment serves one user all its life. Until
 * its first loan it is fresh, and can go to anyone. Pinning is slow, so the pool keeps a reserve of
 * fresh segments, and keeps a returned one for a while for the same user. A request that no idle
 * segment fits waits while a worker pins a new one.
 */
#pragma once

#include "store/base/quota.h"
#include "store/memory/segment.h"

enum {
    POOL_MAX_SEGMENTS = 4096, /* Each takes a descriptor and a mapping. */
    POOL_MAX_BUFFERS_PER_USER = POOL_MAX_SEGMENTS / 4,
};

struct pool_request {
    uint64_t size_bytes;
    uint64_t min_bytes; /* Unless it is 0, any size from this up to WIRE_STAGING_BYTES will do. */
    struct quota *quota;
    struct segment **segment; /* Receives the loan. */
    struct error *err;
    /* Called once, perhaps before pool_lend returns. It must not call the pool. */
    void (*done)(struct pool_request *request, gpuc_status status);
    uint64_t mapped_id; /* A segment that the client has mapped, and so would like again; or 0. */

    TAILQ_ENTRY(pool_request) link;
};

struct pool {
    struct backend *backend;
    uint64_t limit_bytes, page_bytes;

    uint64_t last_id;
    uint64_t pinned_bytes, lent_bytes;
    size_t n_segments, n_lent;

    struct recycler recycler;
    TAILQ_HEAD(, pool_request) waiting;
    struct pool_request *creating_for; /* NULL if the segment being made is for the reserve. */
    bool fills_reserve;                /* A failure to pin turns this off, until the next loan. */
};

void pool_init(struct pool *pool, struct device *device, uint64_t limit_bytes);

/* Call it with nothing lent, after the loop has ended. */
void pool_deinit(struct pool *pool);

/* Begin to pin the reserve, in the background. */
void pool_fill_reserve(struct pool *pool);

void pool_lend(struct pool *pool, struct pool_request *request);

/*
 * End a loan, once no job uses the segment. It is lent again only if its client has `released` it,
 * since otherwise the client may still be using it.
 */
void pool_return(struct pool *pool, struct segment *segment, bool released);
