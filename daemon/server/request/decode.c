#include "server/request/decode.h"

#include "server/request/bindings.h"
#include "wire/type_codec.h"

static gpuc_status param_decode(struct request *request, enum param_id id,
                                const msgpack_object *value)
{
    switch (id) {
#define PARAM(id, key, kind, member, origin) \
    case PARAM_##id:                         \
        return decode_##kind(request, key, value, &request->params.member);
#include "wire/methods.def"
    case PARAM_COUNT:
        break;
    }
    return GPUC_OK;
}

/* Refuse a set of parameters that lacks one, or has two that exclude each other. */
static gpuc_status given_check(const struct method *method, uint64_t given, struct error *err)
{
    uint64_t missing = method->required & ~given;

    if (missing)
        return error_set(err, GPUC_E_INVALID, "%s needs '%s'", method->name,
                         param_keys[__builtin_ctzll(missing)]);
    if (method->one_of && __builtin_popcountll(given & method->one_of) != 1)
        return error_set(err, GPUC_E_INVALID, "%s needs exactly one of 'data'%s 'buffer'",
                         method->name,
                         method->one_of & PARAM_BIT(PARAM_UPLOAD) ? ", 'upload' and" : " and");
    if ((given & PARAM_BIT(PARAM_BUFFER_OFFSET)) && !(given & PARAM_BIT(PARAM_BUFFER)))
        return error_set(err, GPUC_E_INVALID, "'buffer_offset' needs 'buffer'");
    if ((given & PARAM_BIT(PARAM_SHAPE)) && !(given & PARAM_BIT(PARAM_DTYPE)))
        return error_set(err, GPUC_E_INVALID, "'shape' needs 'dtype'");
    return GPUC_OK;
}

gpuc_status request_decode(struct request *request)
{
    const struct method *method = request->params.method;
    const msgpack_object *map = request->params_map;
    struct error *err = request->task->err;

    if (map && map->type != MSGPACK_OBJECT_MAP)
        return error_set(err, GPUC_E_INVALID, "the params of %s must be one map", method->name);

    /* The parameters that the method takes. */
    enum param_id ids[PARAM_COUNT];
    const char *keys[PARAM_COUNT + 1];
    size_t n_keys = 0;
    for (uint64_t rest = method->required | method->optional | method->one_of; rest;
         rest &= rest - 1, n_keys++) {
        ids[n_keys] = (enum param_id)__builtin_ctzll(rest);
        keys[n_keys] = param_keys[ids[n_keys]];
    }
    keys[n_keys] = NULL;

    uint64_t given = 0;
    gpuc_status st = map ? object_check_keys(map, method->name, keys, err) : GPUC_OK;
    for (size_t i = 0; st == GPUC_OK && i < n_keys; i++) {
        const msgpack_object *value = object_get(map, keys[i]);

        if (value) {
            given |= PARAM_BIT(ids[i]);
            st = param_decode(request, ids[i], value);
        }
    }
    if (st == GPUC_OK)
        st = given_check(method, given, err);
    if (st == GPUC_OK && request->params.dtype)
        st = type_unpack(&request->params.type, request->message, map, err);
    return st;
}
