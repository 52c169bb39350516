/*
 * A request's parameters, checked and converted, so that the engine sees no msgpack. They point
 * into the request's message, and live no longer. One that was not given is all zeros.
 */
#pragma once

#include "expr/plan/plan.h"
#include "store/names/name.h"
#include "wire/dtype.h"
#include "wire/method.h"

/* A number that a request may leave out. */
struct maybe {
    bool given;
    uint64_t value;
};

static inline uint64_t maybe_or(struct maybe maybe, uint64_t fallback)
{
    return maybe.given ? maybe.value : fallback;
}

/* What one of a program's identifiers is bound to. */
struct binding {
    const char *identifier;
    struct operand operand; /* A number or an array; OPERAND_NONE if it is the vector `name`. */
    struct name name;

    /* An array's elements are in the message, or else in one of the caller's leases. */
    const void *data;
    struct maybe buffer, buffer_offset, upload, handle;
};

/* The version that one of a program's vectors must have. */
struct version_condition {
    const char *identifier;
    uint64_t version;
};

/* The kinds of parameter in wire/methods.def. */

typedef struct maybe param_number, param_flag, param_mode, param_group;
typedef struct {
    bool given;
    int64_t value; /* A negative one counts from the end. */
} param_index;

typedef struct name param_name;
typedef struct prefix param_prefix;
typedef const char *param_text;
typedef dtype_set param_dtypes;
typedef const struct msgpack_object *param_object, *param_requests;

typedef struct {
    bool given;
    const void *bytes;
    uint64_t size;
} param_bytes, param_program;

typedef struct {
    size_t count;
    const struct binding *items;
} param_bindings;

typedef struct {
    size_t count;
    const struct version_condition *items;
} param_versions;

typedef struct {
    size_t count;
    struct name *items;
} param_names;

struct params {
    const struct method *method;
    gpuc_type type; /* From `dtype` and `shape`. */
#define PARAM(id, key, kind, member, origin) param_##kind member;
#include "wire/methods.def"
};
