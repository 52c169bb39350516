/*
 * Writes a request as a message. Runs on the thread that uses the connection.
 *
 * Every field that is set is sent, whatever the method, and the daemon refuses those that do not
 * belong. A parameter that is simply a number or a text of gpuc_request comes from its row in
 * wire/methods.def, and needs no code here.
 */
#include "lib/request/encode.h"

#include "lib/mapping/mapping.h"
#include "lib/request/bound.h"
#include "wire/type.h"
#include "wire/type_codec.h"

/* What the `origin` column of wire/methods.def gives for one parameter. */
struct plain_param {
    const char *text;
    bool is_number;
    uint64_t number;
};

static inline void encode_plain(struct pack_map *params, const char *key, struct plain_param value,
                                bool even_if_zero)
{
    if (value.text)
        pack_str(pack_key(params, key), value.text);
    else if (value.is_number && (value.number || even_if_zero))
        pack_u64(pack_key(params, key), value.number);
}

/* On the wire, 0 means that the vector must not exist, and a missing key sets no condition. */
static void encode_condition(struct pack_map *map, const char *key, uint64_t if_version)
{
    if (if_version)
        pack_u64(pack_key(map, key), if_version == GPUC_ABSENT ? 0 : if_version);
}

static void encode_pinned(struct pack_map *map, uint64_t lease, uint64_t offset_bytes)
{
    pack_u64(pack_key(map, "buffer"), lease);
    pack_u64(pack_key(map, "buffer_offset"), offset_bytes);
}

/* `payload` is NULL unless it is an array that does not go in the message. */
static void encode_binding(struct pack_map *map, const gpuc_binding *binding,
                           const struct payload *payload)
{
    switch (binding->kind) {
    case GPUC_BIND_VECTOR:
        if (binding->data) /* Without a name, it is there only for its `if_version`. */
            pack_str(pack_key(map, binding->ident), binding->data);
        break;
    case GPUC_BIND_BOOL:
        pack_bool(pack_key(map, binding->ident), binding->integer != 0);
        break;
    case GPUC_BIND_INT:
        pack_i64(pack_key(map, binding->ident), binding->integer);
        break;
    case GPUC_BIND_UINT:
        pack_u64(pack_key(map, binding->ident), (uint64_t)binding->integer);
        break;
    case GPUC_BIND_FLOAT:
        pack_f64(pack_key(map, binding->ident), binding->real);
        break;
    case GPUC_BIND_VALUE: {
        const struct held_value *value = value_of(binding->data);
        struct pack_map array = pack_map(pack_key(map, binding->ident));

        type_pack(&array, &value->public.type, DTYPES_ALL);
        pack_u64(pack_key(&array, "handle"), value->handle);
        break;
    }
    case GPUC_BIND_ARRAY: {
        struct pack_map array = pack_map(pack_key(map, binding->ident));
        type_pack(&array, binding->type, DTYPES_ALL);
        if (!payload)
            pack_bin(pack_key(&array, "data"), binding->data, type_bytes(binding->type));
        else if (payload->road == ROAD_PINNED)
            encode_pinned(&array, payload->lease, payload->lease_offset);
        else
            pack_u64(pack_key(&array, "upload"), payload->lease);
    }
    }
}

static void encode_bindings(struct pack_map *params, const struct checked_request *part)
{
    const gpuc_binding *bindings = part->fields.bindings;
    size_t n = part->fields.n_bindings;
    struct pack_map map = pack_map(pack_key(params, "bindings"));
    bool has_conditions = false;

    for (size_t i = 0; i < n; i++) {
        encode_binding(&map, &bindings[i], bound_payload(part, i));
        has_conditions |= bindings[i].if_version != 0;
    }
    if (!has_conditions)
        return;
    map = pack_map(pack_key(params, "if_version"));
    for (size_t i = 0; i < n; i++)
        encode_condition(&map, bindings[i].ident, bindings[i].if_version);
}

static void encode_fields(struct pack_map *params, const struct method *method,
                          const gpuc_request *fields)
{
    /* The numbers that are sent even when they are 0. */
    uint64_t meant = method->required | (method->waits ? PARAM_BIT(PARAM_VERSION) : 0) |
                     (fields->flags & GPUC_SET_MODE ? PARAM_BIT(PARAM_MODE) : 0) |
                     (fields->flags & GPUC_SET_TTL ? PARAM_BIT(PARAM_TTL_MS) : 0) |
                     (fields->flags & GPUC_SET_LENGTH ? PARAM_BIT(PARAM_LENGTH) : 0);

#define NUMBER(field) .is_number = true, .number = fields->field
#define TEXT(field) .text = fields->field
#define OTHER .text = NULL
#define PARAM(id, key, kind, member, origin) \
    encode_plain(params, key, (struct plain_param){ origin }, meant &PARAM_BIT(PARAM_##id));
#include "wire/methods.def"

    if (fields->flags & GPUC_ATOMIC)
        pack_bool(pack_key(params, "atomic"), true);
    if (fields->flags & GPUC_NO_REPLACE)
        pack_bool(pack_key(params, "replace"), false);
    if (fields->flags & (GPUC_TEMPORARY | GPUC_PERMANENT))
        pack_bool(pack_key(params, "temporary"), fields->flags & GPUC_TEMPORARY);
    if (fields->flags & (GPUC_RESIDENT | GPUC_EVICTABLE))
        pack_bool(pack_key(params, "resident"), fields->flags & GPUC_RESIDENT);
    if (fields->flags & (GPUC_DURABLE | GPUC_NOT_DURABLE))
        pack_bool(pack_key(params, "durable"), fields->flags & GPUC_DURABLE);
    if (fields->flags & GPUC_IN_SNAPSHOT)
        pack_bool(pack_key(params, "snapshot"), true);
    if (fields->n_names)
        pack_array(pack_key(params, "names"), fields->n_names);
    for (size_t i = 0; i < fields->n_names; i++)
        pack_str(params->pack, fields->names[i]);
    if (fields->flags & GPUC_GONE)
        pack_bool(pack_key(params, "gone"), true);
    if (fields->row)
        pack_i64(pack_key(params, "row"), fields->row);
    if (fields->end_row || fields->flags & GPUC_SET_END_ROW)
        pack_i64(pack_key(params, "end_row"), fields->end_row);
    encode_condition(params, "if_version", fields->if_version);
    if (fields->type)
        type_pack(params, fields->type, DTYPES_ALL);
    if (fields->mapping)
        mapping_describe(fields->mapping, params);
}

/* Write all parameters but a batch's `requests`: the fields, and then the payload's road. */
static gpuc_status encode_part(struct pack_map *params, struct checked_request *part,
                               struct error *err)
{
    const struct method *method = part->method;
    struct payload *payload = &part->payload;

    if (part->fields.value) {
        pack_u64(pack_key(params, "handle"), value_of(part->fields.value)->handle);
        pack_u64(pack_key(params, "offset"), part->fields.offset_bytes + payload->skipped_bytes);
    } else if (method->id == METHOD_LEND || method->id == METHOD_FITS) {
        pack_u64(pack_key(params, "size"), part->fields.capacity);
    } else if (method_takes(method, PARAM_WRITABLE)) {
        gpuc_request rest = part->fields;

        rest.flags = 0; /* They are those of gpuc_map. */
        encode_fields(params, method, &rest);
        if (part->fields.flags & GPUC_MAP_WRITE)
            pack_bool(pack_key(params, "writable"), true);
    } else {
        gpuc_request rest = part->fields;

        rest.offset_bytes += payload->skipped_bytes;
        encode_fields(params, method, &rest);
    }

    if (part->wants_details)
        pack_bool(pack_key(params, "details"), true);
    if (part->fields.n_bindings)
        encode_bindings(params, part);
    if (part->room_for_values.transfer) {
        encode_pinned(params, part->room_for_values.transfer->staging_lease,
                      part->room_for_values.offset_bytes);
        pack_u64(pack_key(params, "size"), part->room_for_values.size_bytes);
    }

    /* A source has its own size, unless it is a buffer and the method has no type to go by. */
    if (method->gives_elements ? payload->road != ROAD_NONE
                               : payload->road == ROAD_PINNED && method_takes(method, PARAM_SIZE))
        pack_u64(pack_key(params, "size"), payload_bytes(payload));

    switch (payload->road) {
    case ROAD_NONE:
        if (method->gives_values)
            pack_u64(pack_key(params, "max_inline"), SMALL_BYTES);
        break;
    case ROAD_INLINE:
        if (method_takes_elements(method))
            return payload_pack(payload, params, 0, payload_bytes(payload), err);
        break;
    case ROAD_PINNED:
        encode_pinned(params, payload->lease, payload->lease_offset);
        break;
    case ROAD_STAGED:
        if (method_takes_elements(method))
            pack_u64(pack_key(params, "upload"), payload->lease);
        else /* Have the daemon answer with a handle, for the transfer to read. */
            pack_u64(pack_key(params, "max_inline"), 0);
    }
    return GPUC_OK;
}

gpuc_status encode_request(struct channel *channel, struct checked_request *request,
                           uint64_t deadline_ns, struct error *err)
{
    struct pack_map params = channel_begin(channel, FOR_CALLER, request->method->id);
    gpuc_status st = encode_part(&params, request, err);

    if (request_is_batch(request)) {
        pack_array(pack_key(&params, "requests"), request->n_parts);
        for (size_t i = 0; st == GPUC_OK && i < request->n_parts; i++) {
            pack_array(params.pack, 2);
            pack_str(params.pack, request->parts[i].method->name);

            struct pack_map inner = pack_map(params.pack);
            st = encode_part(&inner, &request->parts[i], err);
        }
    }
    /* The daemon ends a wait itself, so the socket and its leases survive the timeout. */
    if (request->method->waits && deadline_ns != UINT64_MAX) {
        uint64_t left_ns = deadline_ns - min_u64(deadline_ns, clock_now_ns());
        pack_u64(pack_key(&params, "timeout_ms"), left_ns / NS_PER_MS + 1);
    }
    if (st == GPUC_OK)
        return channel_end(channel, err);
    channel_abort(channel);
    return st;
}
