/* Every parameter that any method takes, and their conversion from msgpack. Loop thread. */
#pragma once

#include "engine/eval.h"
#include "engine/write.h"
#include "server/session.h"

enum param {
    PARAM_AFTER,
    PARAM_ALLOCATION,
    PARAM_ATOMIC,
    PARAM_BINDINGS,
    PARAM_BUFFER,
    PARAM_BUFFER_OFFSET,
    PARAM_CAPACITY,
    PARAM_DATA,
    PARAM_DTYPE,
    PARAM_GROUP,
    PARAM_HANDLE,
    PARAM_IF_VERSION,
    PARAM_IF_VERSIONS, /* The same key, as eval takes it. */
    PARAM_LEASE,
    PARAM_LENGTH,
    PARAM_LIMIT,
    PARAM_MAX_INLINE,
    PARAM_MIN_SIZE,
    PARAM_MODE,
    PARAM_NAME,
    PARAM_OFFSET,
    PARAM_PREFIX,
    PARAM_PROGRAM,
    PARAM_REPLACE,
    PARAM_REQUESTS,
    PARAM_REUSE,
    PARAM_SHAPE,
    PARAM_SIZE,
    PARAM_TIMEOUT_MS,
    PARAM_TO,
    PARAM_UPLOAD,
    PARAM_VERSION,
    PARAM_COUNT
};

#define PARAM(name) (UINT64_C(1) << PARAM_##name)

/* Which parameters a method takes, as sets of PARAM(). */
struct signature {
    uint64_t required, optional;
    uint64_t one_of; /* Exactly one of these. */
};

/* What `ls` covers. */
struct prefix {
    bool everyone;
    struct name name; /* Its text may be empty. */
};

/* It points into the message, and lives no longer. */
struct params {
    struct change change; /* Also the name, range and buffer of methods that change nothing. */
    struct evaluation evaluation;
    struct maybe atomic, handle, lease, limit, max_inline, min_size, reuse, timeout_ms, version;
    struct prefix prefix;
    struct name after;
    const msgpack_object *requests;
};

/* What a conversion works with. */
struct decoder {
    struct session *session;
    struct message *message;
    struct error *err;
};

/* `map` may be NULL, for no parameters. `params` starts zeroed. */
gpuc_status params_decode(struct params *params, const msgpack_object *map, const char *method,
                          struct signature signature, struct decoder *decoder);

/* Converts the value of `key` into what `out` points to. */
typedef gpuc_status param_decoder(struct decoder *decoder, const char *key,
                                  const msgpack_object *value, void *out);

param_decoder decode_name, decode_bytes;            /* struct name, struct bytes */
param_decoder decode_bindings, decode_expectations; /* struct evaluation; in params_eval.c */

/* A terminated copy of a string that holds no NUL. */
gpuc_status decode_text(struct decoder *decoder, const char *key, const msgpack_object *value,
                        const char **text);
gpuc_status decoder_refuse(struct decoder *decoder, const char *key, const char *expected);
