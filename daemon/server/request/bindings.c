#include "server/request/bindings.h"

#include <inttypes.h>

#include "expr/parse/lexer.h"
#include "wire/limits.h"
#include "wire/type_codec.h"

/* Checks a map's size and keys, and allocates a zeroed array with an element for each key. */
static gpuc_status identifiers_begin(struct request *request, const char *key,
                                     const msgpack_object *map, size_t element_size,
                                     void **elements)
{
    if (map->type != MSGPACK_OBJECT_MAP)
        return decode_refuse(request, key, "a map with identifiers for keys");
    if (map->via.map.size > WIRE_BINDINGS)
        return error_set(request->task->err, GPUC_E_LIMIT,
                         "'%s' has %" PRIu32 " entries, and the limit is %d", key,
                         map->via.map.size, WIRE_BINDINGS);

    const msgpack_object_kv *pairs = map->via.map.ptr;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        if (pairs[i].key.type != MSGPACK_OBJECT_STR || pairs[i].key.via.str.size > WIRE_NAME_BYTES)
            return decode_refuse(request, key, "a map with identifiers for keys");
        for (uint32_t k = 0; k < i; k++)
            if (msgpack_object_equal(pairs[k].key, pairs[i].key))
                return error_set(request->task->err, GPUC_E_INVALID,
                                 "'%s' has the key '%.*s' twice", key,
                                 (int)pairs[i].key.via.str.size, pairs[i].key.via.str.ptr);
    }
    *elements = message_alloc(request->message, (map->via.map.size + 1) * element_size);
    return *elements ? GPUC_OK : error_no_memory(request->task->err);
}

/* A key that no program could use is a typo. Ignoring it would run the program on a vector. */
static gpuc_status decode_identifier(struct request *request, const char *key,
                                     const msgpack_object *value, const char **identifier)
{
    gpuc_status st = decode_text(request, key, value, identifier);

    if (st == GPUC_OK && !identifier_can_be_bound(*identifier))
        return error_set(request->task->err, GPUC_E_INVALID,
                         "'%s' has '%s', which is no identifier, or is a temporary's", key,
                         *identifier);
    return st;
}

/* An array that is not in the message. Its lease is looked up when the program runs. */
static gpuc_status decode_leased_array(struct request *request, struct binding *binding,
                                       const msgpack_object *map)
{
    static const char *const keys[] = { "buffer", "buffer_offset", "upload", "handle" };
    struct maybe *numbers[] = { &binding->buffer, &binding->buffer_offset, &binding->upload,
                                &binding->handle };
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; st == GPUC_OK && i < ARRAY_LEN(keys); i++)
        if (object_get(map, keys[i]))
            st = decode_number(request, keys[i], object_get(map, keys[i]), numbers[i]);
    if (st == GPUC_OK &&
        (object_get(map, "data") ||
         binding->buffer.given + binding->upload.given + binding->handle.given > 1))
        return error_set(request->task->err, GPUC_E_INVALID,
                         "'%s' needs exactly one of 'data', 'buffer', 'upload' and 'handle'",
                         binding->identifier);
    if (st == GPUC_OK && binding->buffer_offset.given && !binding->buffer.given)
        return error_set(request->task->err, GPUC_E_INVALID, "'buffer_offset' needs 'buffer'");
    return st;
}

static gpuc_status decode_array(struct request *request, struct binding *binding,
                                const msgpack_object *map)
{
    static const char *const keys[] = { "dtype",         "shape",  "data",   "buffer",
                                        "buffer_offset", "upload", "handle", NULL };
    struct operand *operand = &binding->operand;
    param_bytes bytes;

    gpuc_status st = object_check_keys(map, "a bound array", keys, request->task->err);
    if (st == GPUC_OK)
        st = type_unpack(&operand->type, request->message, map, request->task->err);
    operand->kind = OPERAND_ARRAY;
    if (st == GPUC_OK && object_get(map, "handle") && object_get(map, "data"))
        return decode_refuse(request, binding->identifier, "bound to data or a handle, not both");
    if (st == GPUC_OK && (object_get(map, "buffer") || object_get(map, "buffer_offset") ||
                          object_get(map, "upload") || object_get(map, "handle")))
        return decode_leased_array(request, binding, map);
    if (st == GPUC_OK)
        st = decode_bytes(request, "data", object_get(map, "data"), &bytes);
    if (st != GPUC_OK)
        return st;

    if (bytes.size != type_bytes(&operand->type))
        return error_set(request->task->err, GPUC_E_INVALID,
                         "'%s' is bound to %" PRIu64 " bytes, where %s needs %" PRIu64,
                         binding->identifier, bytes.size, type_text(&operand->type).text,
                         type_bytes(&operand->type));
    binding->data = bytes.size ? bytes.bytes : "";
    return GPUC_OK;
}

static gpuc_status decode_binding(struct request *request, struct binding *binding,
                                  const msgpack_object *value)
{
    struct operand *operand = &binding->operand;

    switch (value->type) {
    case MSGPACK_OBJECT_BOOLEAN:
        *operand = (struct operand){ .kind = OPERAND_BOOL, .boolean = value->via.boolean };
        return GPUC_OK;
    case MSGPACK_OBJECT_POSITIVE_INTEGER:
        *operand = (struct operand){ .kind = value->via.u64 > INT64_MAX ? OPERAND_U64 : OPERAND_I64,
                                     .u64 = value->via.u64 };
        return GPUC_OK;
    case MSGPACK_OBJECT_NEGATIVE_INTEGER:
        *operand = (struct operand){ .kind = OPERAND_I64, .i64 = value->via.i64 };
        return GPUC_OK;
    case MSGPACK_OBJECT_FLOAT32:
    case MSGPACK_OBJECT_FLOAT64:
        *operand = (struct operand){ .kind = OPERAND_F64, .f64 = value->via.f64 };
        return GPUC_OK;
    case MSGPACK_OBJECT_STR:
        return decode_name(request, binding->identifier, value, &binding->name);
    case MSGPACK_OBJECT_MAP:
        return decode_array(request, binding, value);
    default:
        return decode_refuse(request, binding->identifier,
                             "bound to a number, a boolean, a name or {dtype, shape, data}");
    }
}

gpuc_status decode_bindings(struct request *request, const char *key, const msgpack_object *value,
                            param_bindings *out)
{
    uint64_t array_bytes = 0;
    void *items = NULL;
    gpuc_status st = identifiers_begin(request, key, value, sizeof *out->items, &items);

    out->items = items;
    for (struct binding *binding = items; st == GPUC_OK && out->count < value->via.map.size;
         binding++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[out->count++];

        st = decode_identifier(request, key, &pair->key, &binding->identifier);
        if (st == GPUC_OK)
            st = decode_binding(request, binding, &pair->val);
        if (st == GPUC_OK && binding->data)
            array_bytes += type_bytes(&binding->operand.type);
    }
    if (st == GPUC_OK && array_bytes > WIRE_INLINE_BYTES)
        return error_set(request->task->err, GPUC_E_LIMIT,
                         "the bound arrays have %" PRIu64
                         " bytes, and the limit is %d; put one under a name",
                         array_bytes, WIRE_INLINE_BYTES);
    return st;
}

gpuc_status decode_versions(struct request *request, const char *key, const msgpack_object *value,
                            param_versions *out)
{
    void *items = NULL;
    gpuc_status st = identifiers_begin(request, key, value, sizeof *out->items, &items);

    out->items = items;
    for (struct version_condition *condition = items;
         st == GPUC_OK && out->count < value->via.map.size; condition++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[out->count++];

        st = decode_text(request, key, &pair->key, &condition->identifier);
        if (st == GPUC_OK && !object_u64(&pair->val, &condition->version))
            st = decode_refuse(request, key, "a map from identifiers to versions");
    }
    return st;
}
