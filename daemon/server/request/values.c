#include "server/request/values.h"

#include <inttypes.h>

#include "wire/limits.h"
#include "wire/type_codec.h"

gpuc_status decode_refuse(struct request *request, const char *key, const char *expected)
{
    return error_set(request->task->err, GPUC_E_INVALID, "'%s' must be %s", key, expected);
}

gpuc_status decode_number(struct request *request, const char *key, const msgpack_object *value,
                          param_number *out)
{
    out->given = object_u64(value, &out->value);
    return out->given ? GPUC_OK : decode_refuse(request, key, "a whole number from 0");
}

gpuc_status decode_index(struct request *request, const char *key, const msgpack_object *value,
                         param_index *out)
{
    if (value->type == MSGPACK_OBJECT_NEGATIVE_INTEGER)
        *out = (param_index){ true, value->via.i64 };
    else if (value->type == MSGPACK_OBJECT_POSITIVE_INTEGER)
        *out = (param_index){ true, (int64_t)min_u64(value->via.u64, INT64_MAX) };
    return out->given ? GPUC_OK : decode_refuse(request, key, "a whole number");
}

gpuc_status decode_flag(struct request *request, const char *key, const msgpack_object *value,
                        param_flag *out)
{
    if (value->type != MSGPACK_OBJECT_BOOLEAN)
        return decode_refuse(request, key, "true or false");
    *out = (struct maybe){ true, value->via.boolean };
    return GPUC_OK;
}

gpuc_status decode_mode(struct request *request, const char *key, const msgpack_object *value,
                        param_mode *out)
{
    out->given = object_u64(value, &out->value) && !(out->value & ~(uint64_t)VECTOR_MODE_BITS);
    return out->given ? GPUC_OK
                      : decode_refuse(request, key, "a number with only the bits of octal 666");
}

gpuc_status decode_bytes(struct request *request, const char *key, const msgpack_object *value,
                         param_bytes *out)
{
    if (!object_is(value, MSGPACK_OBJECT_BIN))
        return decode_refuse(request, key, "msgpack bin");
    if (value->via.bin.size > WIRE_INLINE_BYTES)
        return error_set(request->task->err, GPUC_E_LIMIT,
                         "'%s' has %" PRIu32
                         " bytes, and the limit is %d; send an upload in pieces",
                         key, value->via.bin.size, WIRE_INLINE_BYTES);
    *out = (param_bytes){ true, value->via.bin.ptr, value->via.bin.size };
    return GPUC_OK;
}

gpuc_status decode_program(struct request *request, const char *key, const msgpack_object *value,
                           param_program *out)
{
    if (value->type != MSGPACK_OBJECT_STR)
        return decode_refuse(request, key, "a string");
    if (value->via.str.size > WIRE_PROGRAM_BYTES)
        return error_set(request->task->err, GPUC_E_LIMIT,
                         "the program has %" PRIu32 " bytes, and the limit is %d",
                         value->via.str.size, WIRE_PROGRAM_BYTES);
    *out = (param_program){ true, value->via.str.ptr, value->via.str.size };
    return GPUC_OK;
}

gpuc_status decode_requests(struct request *request, const char *key, const msgpack_object *value,
                            param_requests *out)
{
    if (value->type != MSGPACK_OBJECT_ARRAY)
        return decode_refuse(request, key, "an array of [method, params]");
    if (value->via.array.size > WIRE_BATCH_REQUESTS)
        return error_set(request->task->err, GPUC_E_LIMIT,
                         "the batch has %" PRIu32 " requests, and the limit is %d",
                         value->via.array.size, WIRE_BATCH_REQUESTS);
    *out = value;
    return GPUC_OK;
}

gpuc_status decode_object(struct request *request, const char *key, const msgpack_object *value,
                          param_object *out)
{
    (void)request, (void)key;
    *out = value;
    return GPUC_OK;
}

gpuc_status decode_dtypes(struct request *request, const char *key, const msgpack_object *value,
                          param_dtypes *out)
{
    bool valid = value->type == MSGPACK_OBJECT_ARRAY;

    for (size_t i = 0; valid && i < value->via.array.size; i++)
        valid = value->via.array.ptr[i].type == MSGPACK_OBJECT_STR;
    *out = dtypes_unpack(value);
    return valid ? GPUC_OK : decode_refuse(request, key, "an array of the names of types");
}

/* Names */

gpuc_status decode_text(struct request *request, const char *key, const msgpack_object *value,
                        const char **text)
{
    if (value->type != MSGPACK_OBJECT_STR)
        return decode_refuse(request, key, "a string");

    *text = message_copy(request->message, value->via.str.ptr, value->via.str.size);
    if (!*text)
        return error_no_memory(request->task->err);
    return strlen(*text) == value->via.str.size
               ? GPUC_OK
               : decode_refuse(request, key, "text with no control character");
}

gpuc_status decode_group(struct request *request, const char *key, const msgpack_object *value,
                         param_group *out)
{
    const char *name;
    uint32_t id;

    out->given = true;
    if (object_u64(value, &out->value) && out->value < UINT32_MAX)
        return GPUC_OK;
    if (value->type != MSGPACK_OBJECT_STR)
        return decode_refuse(request, key, "a group's name or number");

    gpuc_status st = decode_text(request, key, value, &name);
    if (st == GPUC_OK)
        st = accounts_find(&request->state->accounts, request->task, ACCOUNT_GROUP, name,
                           strlen(name), &id);
    if (st == GPUC_OK)
        out->value = id;
    return st;
}

/* Waits. Splits off any `~user/`. The rest is not checked, and is empty for `~user`. */
static gpuc_status name_resolve(struct request *request, struct name *name)
{
    name->uid = request->task->caller->who.uid;
    name->text = name->spelling;
    if (name->spelling[0] != '~')
        return GPUC_OK;

    const char *user = name->spelling + 1;
    size_t length = strcspn(user, "/");
    name->text = user + length + (user[length] == '/');
    return accounts_find(&request->state->accounts, request->task, ACCOUNT_USER, user, length,
                         &name->uid);
}

gpuc_status decode_name(struct request *request, const char *key, const msgpack_object *value,
                        param_name *out)
{
    gpuc_status st = decode_text(request, key, value, &out->spelling);
    if (st != GPUC_OK)
        return st;

    if (out->spelling[0] == '~' && (out->spelling[1] == '/' || !strchr(out->spelling, '/')))
        return error_set(request->task->err, GPUC_E_INVALID,
                         "a name starts with ~ only as ~user/name, unlike '%s'", out->spelling);
    st = name_resolve(request, out);
    return st == GPUC_OK ? name_check(out->text, strlen(out->text), request->task->err) : st;
}

gpuc_status decode_names(struct request *request, const char *key, const msgpack_object *value,
                         param_names *out)
{
    gpuc_status st = GPUC_OK;

    if (value->type != MSGPACK_OBJECT_ARRAY || !value->via.array.size)
        return decode_refuse(request, key, "an array of one or more names");
    out->count = value->via.array.size;
    out->items = message_alloc(request->message, out->count * sizeof *out->items);
    if (!out->items)
        return error_no_memory(request->task->err);
    for (size_t i = 0; st == GPUC_OK && i < out->count; i++) {
        st = decode_name(request, key, &value->via.array.ptr[i], &out->items[i]);
        task_pace(request->task, i);
    }
    return st;
}

gpuc_status decode_prefix(struct request *request, const char *key, const msgpack_object *value,
                          param_prefix *out)
{
    gpuc_status st = decode_text(request, key, value, &out->name.spelling);
    if (st != GPUC_OK)
        return st;

    out->everyone = strcmp(out->name.spelling, "~") == 0;
    out->name.text = "";
    return out->everyone ? GPUC_OK : name_resolve(request, &out->name);
}
