/*
 * The elements that one request sends or receives, and the road that they take. Runs on the thread
 * that uses the connection.
 */
#pragma once

#include "lib/mapping/buffer.h"
#include "lib/transfer/io.h"

/* Up to this size, the socket is quicker than borrowing a staging buffer. */
enum { SMALL_BYTES = 128 << 10 };

enum payload_road {
    ROAD_NONE,   /* The request has no `io`. */
    ROAD_INLINE, /* In the request or its reply. */
    ROAD_PINNED, /* The device reads or writes the caller's pinned buffer. */
    ROAD_STAGED, /* In pieces, by a transfer: to an upload, or from a handle. */
};

struct payload {
    const gpuc_io *io;
    const char *name; /* The vector's, for messages. It may be NULL. */
    enum payload_road road;
    uint64_t lease;         /* The buffer, the upload or the handle; 0 until it is known. */
    uint64_t lease_offset;  /* Where in the lease the first byte that is not skipped is. */
    uint64_t skipped_bytes; /* An earlier attempt delivered these, from the start of `io`. */
    uint64_t done_bytes;    /* Delivered so far, the skipped ones included. */
    bool is_consumed;       /* `io` is sequential and has moved bytes, so it cannot start again. */
    bool is_bound;          /* It is a bound array, so its request does not use its upload up. */
    struct payload *next;   /* In a transfer. */
};

/* The bytes that this attempt has to move. */
static inline uint64_t payload_bytes(const struct payload *payload)
{
    return payload->io->size_bytes - payload->skipped_bytes;
}

/* Begin an attempt by the quickest road. No more than `max_inline_bytes` may go inline. */
void payload_choose_road(struct payload *payload, const struct buffer_list *buffers,
                         uint64_t max_inline_bytes);

/* Copy `size_bytes` of the source, from `offset_bytes`, into a message as its `data`. */
gpuc_status payload_pack(struct payload *payload, struct pack_map *params, uint64_t offset_bytes,
                         size_t size_bytes, struct error *err);

/* Copy a result's `data`, which must have `size_bytes`, into the sink at `done_bytes`. */
gpuc_status payload_unpack(struct payload *payload, const msgpack_object *result, size_t size_bytes,
                           struct error *err);
