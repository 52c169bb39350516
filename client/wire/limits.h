/* The protocol's version and fixed limits, as docs/protocol.md states them. */
#pragma once

enum {
    WIRE_PROTOCOL = 1,
    WIRE_MESSAGE_BYTES = 16 << 20,
    WIRE_MESSAGE_DEPTH = 16,
    WIRE_MESSAGE_ITEMS = 1 << 20,
    WIRE_REPLY_BYTES = 64 << 20,
    WIRE_BINDINGS = 256,
    WIRE_INLINE_BYTES = 4 << 20,
    WIRE_PROGRAM_BYTES = 64 << 10,
    WIRE_REQUESTS_IN_FLIGHT = 64,
    WIRE_BATCH_REQUESTS = 1 << 16,
    WIRE_LEASES = 1 << 16,
    WIRE_PACK_VECTORS = 1 << 15,
    WIRE_NAME_BYTES = 255,
    WIRE_STAGING_BYTES = 32 << 20,
    WIRE_RECORD_FIELDS = 256,
    WIRE_RECORD_BYTES = 1 << 20,
};

/* The first element of a msgpack-RPC message. */
enum { WIRE_REQUEST = 0, WIRE_REPLY = 1 };
