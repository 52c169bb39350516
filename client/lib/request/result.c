/* The outcome of a request. Runs on the thread that uses the connection. */
#include "lib/request/result.h"

#include <stdlib.h>

#include "lib/request/json.h"
#include "lib/transfer/transfer.h"
#include "wire/type.h"
#include "wire/type_codec.h"

/*
 * Turns a reply's maps into the public structs, which it allocates in the reply's message. It
 * remembers its first failure, so that the functions below read straight through and check once.
 */
struct reply_decoder {
    struct request_result *result;
    struct message *message;
    struct error *err;
    gpuc_status status;
    const struct checked_request *part;
};

static void decoder_refuse(struct reply_decoder *decoder, const char *key)
{
    if (decoder->status == GPUC_OK)
        decoder->status =
            error_set(decoder->err, GPUC_E_PROTOCOL, "the daemon's reply has no valid '%s'", key);
}

/* Pass on memory from the message, and note it if there was none. */
static void *decoder_check(struct reply_decoder *decoder, void *memory)
{
    if (!memory && decoder->status == GPUC_OK)
        decoder->status = error_no_memory(decoder->err);
    return memory;
}

static void *decoder_alloc(struct reply_decoder *decoder, size_t n, size_t size)
{
    if (decoder->status != GPUC_OK)
        return NULL;
    return decoder_check(decoder, message_alloc(decoder->message, n * size));
}

/* The copy is aligned, and is followed by a NUL. */
static void *decoder_copy(struct reply_decoder *decoder, const char *bytes, size_t size)
{
    return decoder_check(decoder, message_copy(decoder->message, bytes, size));
}

static uint64_t decode_number(struct reply_decoder *decoder, const msgpack_object *map,
                              const char *key)
{
    uint64_t number = 0;

    if (!object_u64(object_get(map, key), &number))
        decoder_refuse(decoder, key);
    return number;
}

static const char *decode_text(struct reply_decoder *decoder, const msgpack_object *text,
                               const char *key)
{
    if (object_is(text, MSGPACK_OBJECT_STR))
        return decoder_copy(decoder, text->via.str.ptr, text->via.str.size);
    decoder_refuse(decoder, key);
    return NULL;
}

static msgpack_object_array decode_array(struct reply_decoder *decoder, const msgpack_object *map,
                                         const char *key)
{
    const msgpack_object *array = object_get(map, key);

    if (object_is(array, MSGPACK_OBJECT_ARRAY))
        return array->via.array;
    decoder_refuse(decoder, key);
    return (msgpack_object_array){ 0 };
}

/* Gives the size of all the elements. */
static uint64_t decode_type(struct reply_decoder *decoder, gpuc_type *type,
                            const msgpack_object *map)
{
    if (decoder->status == GPUC_OK)
        decoder->status = type_unpack(type, decoder->message, map, decoder->err);
    return decoder->status == GPUC_OK ? type_bytes(type) : 0;
}

/* The keys that a daemon gives only where they apply. */
static void decode_life(struct reply_decoder *decoder, gpuc_info *info, const msgpack_object *map)
{
    const msgpack_object *creator = object_get(map, "creator");
    const msgpack_object *command = object_get(creator, "command");
    uint64_t pid = 0;

    object_u64(object_get(map, "ttl_ms"), &info->ttl_ms);
    object_u64(object_get(map, "created_us"), &info->created_us);
    object_u64(object_get(map, "modified_us"), &info->modified_us);
    object_u64(object_get(map, "used_us"), &info->used_us);
    object_u64(object_get(creator, "pid"), &pid);
    info->temporary = object_get(map, "temporary") != NULL;
    info->durable = object_get(map, "durable") != NULL;
    info->unsynced = object_get(map, "unsynced") != NULL;
    info->creator_pid = (int)pid;
    info->creator_command = command ? decode_text(decoder, command, "command") : NULL;
}

static const gpuc_info *decode_info(struct reply_decoder *decoder, const msgpack_object *map)
{
    gpuc_info *info = decoder_alloc(decoder, 1, sizeof *info);
    if (!info)
        return NULL;

    const msgpack_object *state = object_get(map, "state"), *tier = object_get(map, "tier");
    info->name = decode_text(decoder, object_get(map, "name"), "name");
    info->size_bytes = decode_type(decoder, &info->type, map);
    info->capacity = decode_number(decoder, map, "capacity");
    object_u64(object_get(map, "first_row"), &info->first_row); /* It is left out if it is 0. */
    info->version = decode_number(decoder, map, "version");
    info->owner = decode_text(decoder, object_get(map, "owner"), "owner");
    info->group = decode_text(decoder, object_get(map, "group"), "group");
    info->uid = (uint32_t)decode_number(decoder, map, "uid");
    info->gid = (uint32_t)decode_number(decoder, map, "gid");
    info->mode = (uint32_t)decode_number(decoder, map, "mode");
    info->state = object_is_text(state, "torn")   ? GPUC_STATE_TORN
                  : object_is_text(state, "lost") ? GPUC_STATE_LOST
                  : object_is_text(state, "ok")   ? GPUC_STATE_OK
                                                  : GPUC_STATE_UNKNOWN;
    info->n_mappings = decode_number(decoder, map, "mappings");
    decode_life(decoder, info, map);
    info->uncommitted = object_get(map, "uncommitted") != NULL;
    info->tier = object_is_text(tier, "host") ? GPUC_TIER_HOST
                 : tier                       ? GPUC_TIER_DISK
                                              : GPUC_TIER_DEVICE;
    info->resident = object_get(map, "resident") != NULL;
    return info;
}

/* Copy a value out of the staging buffer, which is about to go back to the daemon. */
static const void *decode_staged(struct reply_decoder *decoder, const msgpack_object *map,
                                 uint64_t size_bytes)
{
    struct transfer *transfer = decoder->part->room_for_values.transfer;
    uint64_t offset_bytes = decode_number(decoder, map, "buffer_offset");

    if (!transfer || offset_bytes > transfer->wanted_bytes ||
        size_bytes > transfer->wanted_bytes - offset_bytes)
        decoder_refuse(decoder, "buffer_offset");
    if (decoder->status != GPUC_OK)
        return NULL;

    gpuc_io copy = gpuc_io_memory(message_alloc_elements(decoder->message, size_bytes), size_bytes);
    if (decoder_check(decoder, copy.context))
        transfer_copy(transfer, TRANSFER_DOWN, &copy, offset_bytes);
    return copy.context;
}

static struct held_value *decode_value(struct reply_decoder *decoder, const msgpack_object *map)
{
    struct held_value *value = decoder_alloc(decoder, 1, sizeof *value);
    if (!value)
        return NULL;

    const msgpack_object *data = object_get(map, "data");
    uint64_t size_bytes = decode_type(decoder, &value->public.type, map);
    if (object_get(map, "rows") && decoder->status == GPUC_OK) {
        gpuc_type *type = &value->public.type;
        uint64_t n_rows = decode_number(decoder, map, "rows");

        if (!type->ndim || n_rows > type->shape[0])
            decoder_refuse(decoder, "rows");
        type->shape[0] = n_rows;
        size_bytes = type_bytes(type);
        value->start_bytes = decode_number(decoder, map, "row") * type_row_bytes(type);
    }
    value->public.size_bytes = size_bytes;
    value->owner = &decoder->result->handout;
    decoder->result->has_values = true;
    if (object_get(map, "buffer_offset"))
        value->public.data = decode_staged(decoder, map, size_bytes);
    else if (!data)
        value->handle = decode_number(decoder, map, "handle");
    else if (object_is(data, MSGPACK_OBJECT_BIN) && data->via.bin.size == size_bytes)
        value->public.data = decoder_copy(decoder, data->via.bin.ptr, size_bytes);
    else
        decoder_refuse(decoder, "data");
    decoder->result->has_handles |= !value->public.data;
    return value;
}

/* A `get` with no `io` gives the vector, or its rows, as one value. */
static void decode_vector_value(struct reply_decoder *decoder, gpuc_result *out, const char *name,
                                const msgpack_object *map)
{
    const gpuc_value **values = decoder_alloc(decoder, 1, sizeof(gpuc_value *));
    struct held_value *value = decode_value(decoder, map);

    if (!values || !value || !name)
        return;
    value->name = decoder_copy(decoder, name, strlen(name));
    value->version = decode_number(decoder, map, "version");
    values[0] = &value->public;
    out->values = values;
    out->n_values = 1;
}

static void decode_evaluation(struct reply_decoder *decoder, gpuc_result *out,
                              const msgpack_object *map)
{
    msgpack_object_array items = decode_array(decoder, map, "values");
    const gpuc_value **values = decoder_alloc(decoder, items.size, sizeof(gpuc_value *));

    for (uint32_t i = 0; values && i < items.size; i++)
        values[i] = (const gpuc_value *)decode_value(decoder, &items.ptr[i]);
    out->values = values;
    out->n_values = items.size;

    const msgpack_object *versions = object_get(map, "versions");
    if (!object_is(versions, MSGPACK_OBJECT_MAP))
        return;

    const msgpack_object_map *pairs = &versions->via.map;
    gpuc_assigned *assigned = decoder_alloc(decoder, pairs->size, sizeof *assigned);
    for (uint32_t i = 0; assigned && i < pairs->size; i++) {
        assigned[i].ident = decode_text(decoder, &pairs->ptr[i].key, "versions");
        if (!object_u64(&pairs->ptr[i].val, &assigned[i].version))
            decoder_refuse(decoder, "versions");
    }
    out->assigned = assigned;
    out->n_assigned = pairs->size;
}

static void decode_listing(struct reply_decoder *decoder, gpuc_result *out,
                           const msgpack_object *map)
{
    msgpack_object_array items = decode_array(decoder, map, "vectors");
    const gpuc_info **vectors = decoder_alloc(decoder, items.size, sizeof(gpuc_info *));
    const msgpack_object *more = object_get(map, "more");

    for (uint32_t i = 0; vectors && i < items.size; i++)
        vectors[i] = decode_info(decoder, &items.ptr[i]);
    out->vectors = vectors;
    out->n_vectors = items.size;
    out->more = object_is(more, MSGPACK_OBJECT_BOOLEAN) && more->via.boolean;
}

/* Decode `map`, the result of one part of `whole`, into `out`. */
static gpuc_status decode_part(struct request_result *result, gpuc_result *out,
                               struct checked_request *part, const msgpack_object *map,
                               const struct checked_request *whole, struct error *err)
{
    struct reply_decoder decoder = { result, result->reply.message, err, GPUC_OK, part };
    gpuc_result decoded = { .message = "", .tag = part->fields.tag, .failed_index = SIZE_MAX };
    const struct method *method = part->method;
    struct payload *payload = &part->payload;

    /* A wait for a prefix, or for a name to go, has no vector to describe. */
    if (method->gives_info && !part->fields.prefix && !(part->fields.flags & GPUC_GONE)) {
        decoded.info = decode_info(&decoder, map);
    } else if (!method->gives_json) {
        object_u64(object_get(map, "version"), &decoded.version);
        object_u64(object_get(map, "count"), &decoded.count);
    }
    if (method->gives_values && !method->gives_elements)
        decode_evaluation(&decoder, &decoded, map);
    else if (method->gives_values && payload->road == ROAD_NONE)
        decode_vector_value(&decoder, &decoded, part->fields.name, map);
    if (method->gives_listing)
        decode_listing(&decoder, &decoded, map);
    if (method->gives_json)
        decoded.json = decoder_check(&decoder, json_text(decoder.message, map));
    if (decoder.status != GPUC_OK && whole->writes)
        return error_set(err, GPUC_E_OUTCOME_UNKNOWN, "cannot read the answer to a write: %s",
                         err->message);
    if (decoder.status != GPUC_OK)
        return decoder.status;
    *out = decoded;

    if (!method->gives_elements || payload->road == ROAD_NONE || payload->road == ROAD_PINNED)
        return GPUC_OK;
    /* Even a small get in a batch is given a handle, if the reply has no room for its bytes. */
    if ((payload->road == ROAD_STAGED || part != whole) &&
        object_u64(object_get(map, "handle"), &payload->lease)) {
        payload->road = ROAD_STAGED;
        return GPUC_OK;
    }
    return payload_unpack(payload, map, payload_bytes(payload), err);
}

/* The error of a batch has `results` too, for the requests before the one that failed. */
static gpuc_status decode_batch(struct request_result *result, struct checked_request *batch,
                                struct error *err)
{
    const struct reply *reply = &result->reply;
    const msgpack_object *map = reply->error ? reply->error : reply->result;
    const msgpack_object *list = object_get(map, "results");
    size_t n = object_is(list, MSGPACK_OBJECT_ARRAY) ? list->via.array.size : 0;
    uint64_t index;

    if (n > batch->n_parts || (n < batch->n_parts && !reply->error))
        return error_set(err, GPUC_E_PROTOCOL, "the daemon's results do not match the batch");
    if (object_u64(object_get(map, "index"), &index) && index < batch->n_parts)
        result->public.failed_index = index;

    gpuc_result *results =
        message_alloc(reply->message, n * (sizeof(gpuc_result) + sizeof(gpuc_result *)));
    if (!results)
        return error_set(err, batch->writes ? GPUC_E_OUTCOME_UNKNOWN : GPUC_E_NO_MEMORY,
                         "out of host memory for the answer to a batch");

    const gpuc_result **pointers = (const gpuc_result **)(results + n);
    result->public.results = pointers;
    result->public.n_results = n;
    for (size_t i = 0; i < n; i++) {
        pointers[i] = &results[i];
        if (decode_part(result, &results[i], &batch->parts[i], &list->via.array.ptr[i], batch,
                        err)) {
            result_fail_part(result, i, err);
            result_fail(result, err);
        }
    }
    return GPUC_OK;
}

void result_decode(struct request_result *result, struct checked_request *request,
                   struct reply *reply)
{
    struct handout *handout = &result->handout;
    gpuc_status st = GPUC_OK;
    struct error err;

    reply_deinit(&result->reply);
    result->reply = *reply;
    *reply = REPLY_NONE;
    result->public = (gpuc_result){ .tag = result->public.tag, .failed_index = SIZE_MAX };
    handout->epoch = handout->link->epoch;
    handout->store = handout->link->greeting.store;

    if (request_is_batch(request))
        st = decode_batch(result, request, &err);
    else if (result->reply.result)
        st = decode_part(result, &result->public, request, result->reply.result, request, &err);
    if (st != GPUC_OK)
        result_fail(result, &err);
}

void result_fail(struct request_result *result, const struct error *err)
{
    if (result->err.code == GPUC_OK)
        result->err = *err;
}

void result_fail_part(struct request_result *result, size_t index, const struct error *err)
{
    gpuc_result *batch = &result->public, *part = (gpuc_result *)batch->results[index];

    if (part->status != GPUC_OK)
        return;

    const char *message = message_copy(result->reply.message, err->message, strlen(err->message));
    part->status = err->code;
    part->message = message ? message : status_name(err->code);
    if (!result->reply.error && batch->failed_index == SIZE_MAX)
        batch->failed_index = index;
}

/* This walks the reply, not the decoded values, so it finds a handle even if decoding failed. */
static void release_handles(const struct request_result *result, const msgpack_object *map)
{
    static const char *const lists[] = { "values", "results" };
    uint64_t handle;

    if (object_u64(object_get(map, "handle"), &handle))
        handout_release(&result->handout, handle);
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        const msgpack_object *list = object_get(map, lists[i]);
        for (uint32_t k = 0; object_is(list, MSGPACK_OBJECT_ARRAY) && k < list->via.array.size; k++)
            release_handles(result, &list->via.array.ptr[k]);
    }
}

void result_release(struct request_result *result)
{
    if (!result->is_released)
        release_handles(result, result->reply.error ? result->reply.error : result->reply.result);
    result->is_released = true;
}

static void result_destroy(struct handout *handout)
{
    struct request_result *result = CONTAINER_OF(handout, struct request_result, handout);

    result_release(result);
    reply_deinit(&result->reply);
    free(result);
}

struct request_result *result_new(struct link *link, void *tag)
{
    struct request_result *result = calloc(1, sizeof *result);
    if (!result)
        return NULL;

    handout_init(&result->handout, &(struct handout){ link }, result_destroy);
    result->public.tag = tag;
    result->public.failed_index = SIZE_MAX;
    result->reply = REPLY_NONE;
    return result;
}

void result_free(struct request_result *result)
{
    if (result)
        handout_free(&result->handout);
}
