/* The two maps that eval takes, both keyed by identifier. */
#include <inttypes.h>

#include "server/params.h"
#include "wire/type_codec.h"

/* Checks a map's size and keys, and gives zeroed room for an element for each. */
static gpuc_status identifiers_begin(struct decoder *decoder, const char *key,
                                     const msgpack_object *map, size_t element_size,
                                     void **elements)
{
    if (map->type != MSGPACK_OBJECT_MAP)
        return decoder_refuse(decoder, key, "a map with identifiers for keys");
    if (map->via.map.size > WIRE_BINDINGS)
        return error_set(decoder->err, GPUC_E_LIMIT,
                         "'%s' has %" PRIu32 " entries, and the limit is %d", key,
                         map->via.map.size, WIRE_BINDINGS);

    const msgpack_object_kv *pairs = map->via.map.ptr;
    for (uint32_t i = 0; i < map->via.map.size; i++) {
        if (pairs[i].key.type != MSGPACK_OBJECT_STR || pairs[i].key.via.str.size > WIRE_NAME_BYTES)
            return decoder_refuse(decoder, key, "a map with identifiers for keys");
        for (uint32_t k = 0; k < i; k++)
            if (msgpack_object_equal(pairs[k].key, pairs[i].key))
                return error_set(decoder->err, GPUC_E_INVALID, "'%s' has the key '%.*s' twice", key,
                                 (int)pairs[i].key.via.str.size, pairs[i].key.via.str.ptr);
    }
    *elements = message_alloc(decoder->message, (map->via.map.size + 1) * element_size);
    return *elements ? GPUC_OK : error_no_memory(decoder->err);
}

/* A key that no program could use is a mistake, and the program would run on something else. */
static gpuc_status decode_identifier(struct decoder *decoder, const char *key,
                                     const msgpack_object *value, const char **identifier)
{
    gpuc_status st = decode_text(decoder, key, value, identifier);

    if (st == GPUC_OK && !identifier_can_be_bound(*identifier))
        return error_set(decoder->err, GPUC_E_INVALID,
                         "'%s' has '%s', which is no identifier, or is a temporary's", key,
                         *identifier);
    return st;
}

static gpuc_status decode_array(struct decoder *decoder, struct binding *binding,
                                const msgpack_object *map)
{
    static const char *const keys[] = { "dtype", "shape", "data", NULL };
    struct operand *operand = &binding->operand;
    struct bytes bytes;

    gpuc_status st = object_check_keys(map, "a bound array", keys, decoder->err);
    if (st == GPUC_OK)
        st = type_unpack(&operand->type, decoder->message, map, decoder->err);
    if (st == GPUC_OK)
        st = decode_bytes(decoder, "data", object_get(map, "data"), &bytes);
    if (st != GPUC_OK)
        return st;

    if (bytes.size != type_bytes(&operand->type))
        return error_set(decoder->err, GPUC_E_INVALID,
                         "'%s' is bound to %" PRIu64 " bytes, where %s needs %" PRIu64,
                         binding->identifier, bytes.size, type_text(&operand->type).text,
                         type_bytes(&operand->type));
    operand->kind = OPERAND_ARRAY;
    binding->data = bytes.data;
    return GPUC_OK;
}

static gpuc_status decode_binding(struct decoder *decoder, struct binding *binding,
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
        return decode_name(decoder, binding->identifier, value, &binding->name);
    case MSGPACK_OBJECT_MAP:
        return decode_array(decoder, binding, value);
    default:
        return decoder_refuse(decoder, binding->identifier,
                              "bound to a number, a boolean, a name or {dtype, shape, data}");
    }
}

gpuc_status decode_bindings(struct decoder *decoder, const char *key, const msgpack_object *value,
                            void *out)
{
    struct evaluation *evaluation = out;
    uint64_t array_bytes = 0;
    void *elements = NULL;
    gpuc_status st = identifiers_begin(decoder, key, value, sizeof(struct binding), &elements);

    evaluation->bindings = elements;
    for (struct binding *binding = elements;
         st == GPUC_OK && evaluation->n_bindings < value->via.map.size; binding++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[evaluation->n_bindings++];

        st = decode_identifier(decoder, key, &pair->key, &binding->identifier);
        if (st == GPUC_OK)
            st = decode_binding(decoder, binding, &pair->val);
        if (st == GPUC_OK && binding->operand.kind == OPERAND_ARRAY)
            array_bytes += type_bytes(&binding->operand.type);
    }
    if (st == GPUC_OK && array_bytes > WIRE_INLINE_BYTES)
        return error_set(decoder->err, GPUC_E_LIMIT,
                         "the bound arrays have %" PRIu64
                         " bytes, and the limit is %d; put one under a name",
                         array_bytes, WIRE_INLINE_BYTES);
    return st;
}

gpuc_status decode_expectations(struct decoder *decoder, const char *key,
                                const msgpack_object *value, void *out)
{
    struct evaluation *evaluation = out;
    void *elements = NULL;
    gpuc_status st = identifiers_begin(decoder, key, value, sizeof(struct expectation), &elements);

    evaluation->expectations = elements;
    for (struct expectation *expectation = elements;
         st == GPUC_OK && evaluation->n_expectations < value->via.map.size; expectation++) {
        const msgpack_object_kv *pair = &value->via.map.ptr[evaluation->n_expectations++];

        st = decode_text(decoder, key, &pair->key, &expectation->identifier);
        if (st == GPUC_OK && !object_u64(&pair->val, &expectation->version))
            st = decoder_refuse(decoder, key, "a map from identifiers to versions");
    }
    return st;
}
