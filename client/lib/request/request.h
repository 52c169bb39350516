/*
 * A caller's request, copied and checked. The library checks only what the daemon cannot: pointers,
 * sizes, and the fields that never reach it. Runs on the thread that uses the connection.
 */
#pragma once

#include "lib/transfer/payload.h"

/* The elements of one binding. For all but an array they are none, and their road is ROAD_NONE. */
struct bound_array {
    gpuc_io io;
    struct payload payload;
};

struct transfer;

struct checked_request {
    const struct method *method;
    gpuc_request fields;
    struct payload payload;
    bool writes;                /* Running it twice could change the store twice. */
    bool wants_details;         /* The method can give them, and the daemon has them. */
    uint64_t bound_bytes;       /* Of all the arrays that are bound to it. */
    struct bound_array *arrays; /* One for each binding, or NULL if those are small; see bound.h. */
    struct {
        struct transfer *transfer; /* NULL if no value may come through its staging buffer. */
        uint64_t offset_bytes, size_bytes;
    } room_for_values;

    /* The requests of a batch. Any other request is its own only part, so loops need not care. */
    struct checked_request *parts;
    size_t n_parts;
};

static inline bool request_is_batch(const struct checked_request *request)
{
    return request->parts != request;
}

/* What lies behind a gpuc_value: a result makes it, and a `read` refers to it. */
struct held_value {
    gpuc_value public;
    const struct handout *owner;
    uint64_t handle; /* 0 if the elements came with the reply. */
    /* For a vector's value, how to find it again once the handle has gone. Otherwise NULL and 0. */
    const char *name;
    uint64_t version, start_bytes;
};

static inline const struct held_value *value_of(const gpuc_value *value)
{
    return (const struct held_value *)value;
}

/* Copy a caller's struct, which may be from another release, into `fields`, and check it. */
gpuc_status request_import(const struct method **method, gpuc_request *fields,
                           const gpuc_request *given, struct error *err);

/*
 * Complete a zeroed request whose `method` and `fields` are set. A batch's requests are imported
 * into `batch`, which has room for them. `link` is that of the connection that will run it.
 */
gpuc_status request_init(struct checked_request *request, struct checked_request *batch,
                         const struct link *link, struct error *err);

/* Refuse a value whose handle is not one of the link's present socket. */
gpuc_status request_check_bound_values(const gpuc_request *fields, const struct link *link,
                                       struct error *err);

/* Whether it, or one of its bindings, has an `if_version` other than GPUC_ABSENT. */
bool request_expects_version(const gpuc_request *fields);
