/*
 * Moves large payloads in pieces. A connection has one transfer, which serves one request at a
 * time. Runs on the thread that uses the connection, and never waits.
 *
 * A transfer borrows a staging buffer of pinned memory from the daemon, and divides it into slots.
 * A piece has two halves. Going up, the staging threads copy it into a slot, and then a `piece`
 * message has the device read the slot. Going down, a `read` message has the device fill a slot,
 * and then the threads copy it out. Several pieces are under way at once, so the copies and the
 * device overlap. If no staging buffer can be had, the pieces travel in the messages themselves.
 */
#pragma once

#include "lib/mapping/staging.h"
#include "lib/transfer/payload.h"
#include "lib/transfer/stager.h"
#include "lib/transfer/tuning.h"

/* What a request's progress callback is told. */
struct transfer_progress {
    gpuc_progress_fn *report; /* It may be NULL. */
    void *context;
    uint64_t done_bytes, total_bytes;
};

static inline void progress_add(struct transfer_progress *progress, uint64_t size_bytes)
{
    progress->done_bytes += size_bytes;
    if (progress->report)
        progress->report(progress->context, progress->done_bytes, progress->total_bytes);
}

struct transfer_piece {
    struct stager_job job;
    struct payload *payload;
};

enum transfer_state { TRANSFER_IDLE, TRANSFER_UP, TRANSFER_DOWN, TRANSFER_WHOLE };

/* Zero it, and set `link`. */
struct transfer {
    /* These are kept from one request to the next. */
    struct link *link;
    struct stager *stager; /* NULL until the first staging buffer. */
    struct tuning tuning;
    struct staging_cache staging_maps;

    enum transfer_state state;
    struct transfer_progress *progress;
    struct workload work;
    struct caching caching;
    unsigned n_unanswered; /* Its messages, releases aside. */
    struct error err;      /* The first failure, after which it only takes in the replies due. */

    bool awaits_staging;
    uint64_t wanted_bytes; /* Of the staging buffer. */
    uint64_t staging_lease;
    char *staging; /* NULL if the pieces go through the socket. */
    size_t piece_bytes;
    size_t n_slots;
    uint64_t timed_from_ns, timed_bytes;

    struct payload *next_payload; /* With `next_offset`, where the next piece starts. */
    uint64_t next_offset;
    struct payload *next_upload; /* The payload whose `upload` is answered next. */

    /* How many pieces have begun their first half, begun their second half, and ended. */
    size_t n_begun, n_halfway, n_ended;
    struct transfer_piece pieces[STAGER_MAX_JOBS];
};

/*
 * Start to move one or more payloads: ask for a staging buffer and, going up, for an upload for
 * each payload. Going down, each payload needs its handle before the first transfer_advance.
 */
void transfer_start(struct transfer *transfer, enum transfer_state direction,
                    struct payload *payloads, struct transfer_progress *progress);

/*
 * Only ask for a staging buffer of `size_bytes`, for copies that are too short to go in pieces and
 * come to `copied_bytes` each way. Once the reply has come, `staging` is NULL if there is none.
 */
void transfer_borrow(struct transfer *transfer, uint64_t size_bytes, uint64_t copied_bytes);

/* Copy all of `memory` to `offset_bytes` in that buffer, or from there, before this returns. */
void transfer_copy(struct transfer *transfer, enum transfer_state direction, const gpuc_io *memory,
                   uint64_t offset_bytes);

/* Whether it is worth asking for a staging buffer. */
static inline bool transfer_may_stage(const struct transfer *transfer)
{
    return !(transfer->link->options.flags & GPUC_INLINE_ONLY) && !transfer->link->passes_no_fds;
}

/* Do what needs no reply. True if anything was done. */
bool transfer_advance(struct transfer *transfer);

/* Take the reply to its oldest message. False if it expects no such reply. */
bool transfer_receive(struct transfer *transfer, const struct reply *reply);

/* Whether every piece has reached its second half. Going up, all are then in the outbox or sent. */
bool transfer_is_sent(const struct transfer *transfer);

/* Whether every piece has ended, or the transfer has failed. */
bool transfer_is_over(const struct transfer *transfer);

/* Move no more pieces. It is over once the replies that are due have come. */
void transfer_fail(struct transfer *transfer, const struct error *err);

/* Whether its next step waits for the staging threads, not for the daemon. */
bool transfer_is_copying(const struct transfer *transfer);

/* Queue the staging buffer's release, which the daemon carries out after the earlier pieces. */
void transfer_return_staging(struct transfer *transfer);

/* Return the staging buffer, and become idle. No thread touches the payloads afterwards. */
void transfer_end(struct transfer *transfer);
