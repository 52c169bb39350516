#include "server/envelope.h"

#include "wire/limits.h"

gpuc_status envelope_open(const struct message *message, struct envelope *envelope,
                          struct error *err)
{
    const msgpack_object *root = &message->root;
    const msgpack_object *parts = root->via.array.ptr;
    uint64_t kind, id;

    *envelope = (struct envelope){ 0 };
    if (root->type != MSGPACK_OBJECT_ARRAY || root->via.array.size != 4 ||
        !object_u64(&parts[0], &kind) || kind != WIRE_REQUEST || !object_u64(&parts[1], &id) ||
        id > UINT32_MAX)
        return error_set(err, GPUC_E_PROTOCOL,
                         "a request is [0, id, method, [params]], with a 32-bit id");
    envelope->id = (uint32_t)id;
    if (parts[2].type != MSGPACK_OBJECT_STR || parts[3].type != MSGPACK_OBJECT_ARRAY)
        return error_set(err, GPUC_E_PROTOCOL,
                         "a request is [0, id, method, [params]], with a string and an array");

    /* Anything but one map is passed on as it is, to be refused as a request like any other. */
    const msgpack_object_array *params = &parts[3].via.array;
    envelope->method_name = &parts[2];
    envelope->params = params->size == 0 ? NULL : params->size == 1 ? params->ptr : &parts[3];
    return GPUC_OK;
}

/* One that will be refused when its turn comes must have no effect before that. */
bool envelope_is_cancel(const struct envelope *envelope, uint32_t *request_id)
{
    static const char *const keys[] = { "id", "request", NULL };
    struct error ignored;
    uint64_t id;

    if (!object_is_text(envelope->method_name, "cancel") ||
        object_check_keys(envelope->params, "cancel", keys, &ignored) != GPUC_OK ||
        object_get(envelope->params, "id") ||
        !object_u64(object_get(envelope->params, "request"), &id) || id > UINT32_MAX)
        return false;
    *request_id = (uint32_t)id;
    return true;
}
