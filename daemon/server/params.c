#include "server/params.h"

#include <inttypes.h>

#include "wire/type_codec.h"

gpuc_status decoder_refuse(struct decoder *decoder, const char *key, const char *expected)
{
    return error_set(decoder->err, GPUC_E_INVALID, "'%s' must be %s", key, expected);
}

static gpuc_status decode_number(struct decoder *decoder, const char *key,
                                 const msgpack_object *value, void *out)
{
    struct maybe *number = out;

    number->given = object_u64(value, &number->value);
    return number->given ? GPUC_OK : decoder_refuse(decoder, key, "a whole number from 0");
}

static gpuc_status decode_flag(struct decoder *decoder, const char *key,
                               const msgpack_object *value, void *out)
{
    if (value->type != MSGPACK_OBJECT_BOOLEAN)
        return decoder_refuse(decoder, key, "true or false");
    *(struct maybe *)out = (struct maybe){ true, value->via.boolean };
    return GPUC_OK;
}

static gpuc_status decode_mode(struct decoder *decoder, const char *key,
                               const msgpack_object *value, void *out)
{
    struct maybe *mode = out;

    mode->given = object_u64(value, &mode->value) && !(mode->value & ~(uint64_t)VECTOR_MODE_BITS);
    return mode->given ? GPUC_OK
                       : decoder_refuse(decoder, key, "a number with only the bits of octal 666");
}

gpuc_status decode_bytes(struct decoder *decoder, const char *key, const msgpack_object *value,
                         void *out)
{
    if (!object_is(value, MSGPACK_OBJECT_BIN))
        return decoder_refuse(decoder, key, "msgpack bin");
    if (value->via.bin.size > WIRE_INLINE_BYTES)
        return error_set(decoder->err, GPUC_E_LIMIT,
                         "'%s' has %" PRIu32
                         " bytes, and the limit is %d; send an upload in pieces",
                         key, value->via.bin.size, WIRE_INLINE_BYTES);
    *(struct bytes *)out = (struct bytes){ true, value->via.bin.ptr, value->via.bin.size };
    return GPUC_OK;
}

static gpuc_status decode_program(struct decoder *decoder, const char *key,
                                  const msgpack_object *value, void *out)
{
    if (value->type != MSGPACK_OBJECT_STR)
        return decoder_refuse(decoder, key, "a string");
    if (value->via.str.size > WIRE_PROGRAM_BYTES)
        return error_set(decoder->err, GPUC_E_LIMIT,
                         "the program has %" PRIu32 " bytes, and the limit is %d",
                         value->via.str.size, WIRE_PROGRAM_BYTES);
    *(struct bytes *)out = (struct bytes){ true, value->via.str.ptr, value->via.str.size };
    return GPUC_OK;
}

static gpuc_status decode_requests(struct decoder *decoder, const char *key,
                                   const msgpack_object *value, void *out)
{
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return decoder_refuse(decoder, key, "an array of [method, params]");
    if (value->via.array.size > WIRE_BATCH_REQUESTS)
        return error_set(decoder->err, GPUC_E_LIMIT,
                         "the batch has %" PRIu32 " requests, and the limit is %d",
                         value->via.array.size, WIRE_BATCH_REQUESTS);
    *(const msgpack_object **)out = value;
    return GPUC_OK;
}

/* Names */

gpuc_status decode_text(struct decoder *decoder, const char *key, const msgpack_object *value,
                        const char **text)
{
    if (value->type != MSGPACK_OBJECT_STR)
        return decoder_refuse(decoder, key, "a string");

    *text = message_copy(decoder->message, value->via.str.ptr, value->via.str.size);
    if (!*text)
        return error_no_memory(decoder->err);
    return strlen(*text) == value->via.str.size
               ? GPUC_OK
               : decoder_refuse(decoder, key, "text with no control character");
}

static gpuc_status account_find(struct decoder *decoder, enum account_kind kind, const char *name,
                                size_t length, uint32_t *id)
{
    char copy[WIRE_NAME_BYTES + 1];

    snprintf(copy, sizeof copy, "%.*s", (int)length, name);
    if (length < sizeof copy && accounts_find(&decoder->session->server->accounts, kind, copy, id))
        return GPUC_OK;
    return error_set(decoder->err, GPUC_E_NOT_FOUND, "there is no %s '%s'",
                     kind == ACCOUNT_USER ? "user" : "group", copy);
}

static gpuc_status decode_group(struct decoder *decoder, const char *key,
                                const msgpack_object *value, void *out)
{
    struct maybe *gid = out;
    const char *name;
    uint32_t id;

    gid->given = true;
    if (object_u64(value, &gid->value) && gid->value < UINT32_MAX)
        return GPUC_OK;
    if (value->type != MSGPACK_OBJECT_STR)
        return decoder_refuse(decoder, key, "a group's name or number");

    gpuc_status st = decode_text(decoder, key, value, &name);
    if (st == GPUC_OK)
        st = account_find(decoder, ACCOUNT_GROUP, name, strlen(name), &id);
    if (st == GPUC_OK)
        gid->value = id;
    return st;
}

/* Splits off any `~user/`. What is left is not checked, and is empty for `~user`. */
static gpuc_status name_resolve(struct decoder *decoder, struct name *name)
{
    name->uid = decoder->session->caller.who.uid;
    name->text = name->spelling;
    if (name->spelling[0] != '~')
        return GPUC_OK;

    const char *user = name->spelling + 1;
    size_t length = strcspn(user, "/");
    name->text = user + length + (user[length] == '/');
    return account_find(decoder, ACCOUNT_USER, user, length, &name->uid);
}

gpuc_status decode_name(struct decoder *decoder, const char *key, const msgpack_object *value,
                        void *out)
{
    struct name *name = out;
    gpuc_status st = decode_text(decoder, key, value, &name->spelling);
    if (st != GPUC_OK)
        return st;

    if (name->spelling[0] == '~' && (name->spelling[1] == '/' || !strchr(name->spelling, '/')))
        return error_set(decoder->err, GPUC_E_INVALID,
                         "a name starts with ~ only as ~user/name, unlike '%s'", name->spelling);
    st = name_resolve(decoder, name);
    return st == GPUC_OK ? name_check(name->text, strlen(name->text), decoder->err) : st;
}

static gpuc_status decode_prefix(struct decoder *decoder, const char *key,
                                 const msgpack_object *value, void *out)
{
    struct prefix *prefix = out;
    gpuc_status st = decode_text(decoder, key, value, &prefix->name.spelling);
    if (st != GPUC_OK)
        return st;

    prefix->everyone = strcmp(prefix->name.spelling, "~") == 0;
    prefix->name.text = "";
    return prefix->everyone ? GPUC_OK : name_resolve(decoder, &prefix->name);
}

/* The table */

#define ROW(id, key, decode, member) [PARAM_##id] = { key, decode, offsetof(struct params, member) }

static const struct {
    const char *key;
    param_decoder *decode; /* NULL for the two keys of a type, which are read together. */
    size_t offset;
} table[PARAM_COUNT] = {
    ROW(AFTER, "after", decode_name, after),
    ROW(ALLOCATION, "allocation", decode_number, change.allocation),
    ROW(ATOMIC, "atomic", decode_flag, atomic),
    ROW(BINDINGS, "bindings", decode_bindings, evaluation),
    ROW(BUFFER, "buffer", decode_number, change.source.pinned.buffer),
    ROW(BUFFER_OFFSET, "buffer_offset", decode_number, change.source.pinned.offset),
    ROW(CAPACITY, "capacity", decode_number, change.capacity),
    ROW(DATA, "data", decode_bytes, change.source.bytes),
    ROW(DTYPE, "dtype", NULL, change.type),
    ROW(GROUP, "group", decode_group, change.attributes.gid),
    ROW(HANDLE, "handle", decode_number, handle),
    ROW(IF_VERSION, "if_version", decode_number, change.if_version),
    ROW(IF_VERSIONS, "if_version", decode_expectations, evaluation),
    ROW(LEASE, "lease", decode_number, lease),
    ROW(LENGTH, "length", decode_number, change.length),
    ROW(LIMIT, "limit", decode_number, limit),
    ROW(MAX_INLINE, "max_inline", decode_number, max_inline),
    ROW(MIN_SIZE, "min_size", decode_number, min_size),
    ROW(MODE, "mode", decode_mode, change.attributes.mode),
    ROW(NAME, "name", decode_name, change.name),
    ROW(OFFSET, "offset", decode_number, change.offset),
    ROW(PREFIX, "prefix", decode_prefix, prefix),
    ROW(PROGRAM, "program", decode_program, evaluation.program),
    ROW(REPLACE, "replace", decode_flag, change.replace),
    ROW(REQUESTS, "requests", decode_requests, requests),
    ROW(REUSE, "reuse", decode_flag, reuse),
    ROW(SHAPE, "shape", NULL, change.type),
    ROW(SIZE, "size", decode_number, change.size),
    ROW(TIMEOUT_MS, "timeout_ms", decode_number, timeout_ms),
    ROW(TO, "to", decode_name, change.to),
    ROW(UPLOAD, "upload", decode_number, change.source.upload),
    ROW(VERSION, "version", decode_number, version),
};

static gpuc_status given_check(uint64_t given, const char *method, struct signature signature,
                               struct error *err)
{
    uint64_t missing = signature.required & ~given;

    if (missing)
        return error_set(err, GPUC_E_INVALID, "%s needs '%s'", method,
                         table[__builtin_ctzll(missing)].key);
    if (signature.one_of && __builtin_popcountll(given & signature.one_of) != 1)
        return error_set(err, GPUC_E_INVALID, "%s needs exactly one of 'data'%s 'buffer'", method,
                         signature.one_of & PARAM(UPLOAD) ? ", 'upload' and" : " and");
    if ((given & PARAM(BUFFER_OFFSET)) && !(given & PARAM(BUFFER)))
        return error_set(err, GPUC_E_INVALID, "'buffer_offset' needs 'buffer'");
    return GPUC_OK;
}

gpuc_status params_decode(struct params *params, const msgpack_object *map, const char *method,
                          struct signature signature, struct decoder *decoder)
{
    const char *keys[PARAM_COUNT + 1];
    enum param ids[PARAM_COUNT];
    size_t n_keys = 0;
    uint64_t given = 0;

    for (uint64_t rest = signature.required | signature.optional | signature.one_of; rest;
         rest &= rest - 1) {
        ids[n_keys] = (enum param)__builtin_ctzll(rest);
        keys[n_keys] = table[ids[n_keys]].key;
        n_keys++;
    }
    keys[n_keys] = NULL;
    if (map && map->type != MSGPACK_OBJECT_MAP)
        return error_set(decoder->err, GPUC_E_INVALID, "the params of %s must be one map", method);

    gpuc_status st = map ? object_check_keys(map, method, keys, decoder->err) : GPUC_OK;
    for (size_t i = 0; st == GPUC_OK && i < n_keys; i++) {
        const msgpack_object *value = object_get(map, keys[i]);

        given |= (uint64_t)(value != NULL) << ids[i];
        if (value && table[ids[i]].decode)
            st = table[ids[i]].decode(decoder, keys[i], value,
                                      (char *)params + table[ids[i]].offset);
    }
    if (st == GPUC_OK)
        st = given_check(given, method, signature, decoder->err);
    if (st == GPUC_OK && (given & PARAM(DTYPE)))
        st = type_unpack(&params->change.type, decoder->message, map, decoder->err);
    return st;
}
