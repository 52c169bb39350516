/* The entry points that are short ways to say a gpuc_call, and those that need no connection. */
#include <inttypes.h>
#include <string.h>

#include "lib/connection/hold.h"
#include "wire/type.h"

const char *gpuc_version(void)
{
    return GPUSTAGE_VERSION;
}

const char *gpuc_status_name(gpuc_status status)
{
    return status_name(status);
}

const char *gpuc_dtype_name(gpuc_dtype dtype)
{
    return dtype_name(dtype);
}

gpuc_dtype gpuc_dtype_from_name(const char *name)
{
    return name ? dtype_from_name(name) : 0;
}

uint64_t gpuc_type_bytes(const gpuc_type *type)
{
    struct error err;

    return type && type_check(type, &err) == GPUC_OK ? type_bytes(type) : UINT64_MAX;
}

static gpuc_status send_array(gpuc_conn *conn, gpuc_method method, const char *name,
                              const gpuc_type *type, const void *data)
{
    if (!type) {
        if (!conn_hold(conn))
            return GPUC_E_INVALID;
        return conn_unhold(conn, error_set(conn_error(conn), GPUC_E_INVALID, "the type is NULL"));
    }

    gpuc_io io = gpuc_io_memory(data, gpuc_type_bytes(type));
    return gpuc_call(conn, &GPUC_REQUEST(method, .name = name, .type = type, .io = io), NULL);
}

gpuc_status gpuc_put(gpuc_conn *conn, const char *name, const gpuc_type *type, const void *data)
{
    return send_array(conn, GPUC_PUT, name, type, data);
}

gpuc_status gpuc_append(gpuc_conn *conn, const char *name, const gpuc_type *type, const void *data)
{
    return send_array(conn, GPUC_APPEND, name, type, data);
}

gpuc_status gpuc_get(gpuc_conn *conn, const char *name, void *data, uint64_t size_bytes)
{
    gpuc_io io = gpuc_io_memory(data, size_bytes);
    gpuc_result *result;

    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_status st = gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = name, .io = io), &result);
    if (st == GPUC_OK && result->info->size_bytes != size_bytes)
        st = error_set(conn_error(conn), GPUC_E_RANGE,
                       "'%s' is %s: %" PRIu64 " bytes, not %" PRIu64, name,
                       type_text(&result->info->type).text, result->info->size_bytes, size_bytes);
    gpuc_result_free(result);
    return conn_unhold(conn, st);
}

gpuc_status gpuc_get_typed(gpuc_conn *conn, const char *name, const gpuc_type *type, void *data)
{
    gpuc_result *result = NULL;

    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    struct error *err = conn_error(conn);
    gpuc_status st =
        type ? type_check(type, err) : error_set(err, GPUC_E_INVALID, "no type is given");
    if (st == GPUC_OK)
        st = gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = name), &result);
    if (st == GPUC_OK) {
        const gpuc_value *value = result->values[0];
        bool same_shape = value->type.ndim == type->ndim &&
                          !memcmp(value->type.shape, type->shape, type->ndim * sizeof *type->shape);

        if (same_shape && type_same_items(&value->type, type))
            st = gpuc_read(conn, value, 0, data, value->size_bytes);
        else
            st = error_set(err, GPUC_E_TYPE, "'%s' is %s, not %s%s", name,
                           type_text(&value->type).text, type_text(type).text,
                           same_shape && type->dtype == value->type.dtype ? " of that layout" : "");
    }
    gpuc_result_free(result);
    return conn_unhold(conn, st);
}

gpuc_status gpuc_read(gpuc_conn *conn, const gpuc_value *value, uint64_t offset_bytes, void *data,
                      uint64_t size_bytes)
{
    gpuc_request request = GPUC_REQUEST(GPUC_READ, .value = value, .offset_bytes = offset_bytes,
                                        .io = gpuc_io_memory(data, size_bytes));

    return gpuc_call(conn, &request, NULL);
}

gpuc_status gpuc_stat(gpuc_conn *conn, const char *name, gpuc_result **result)
{
    return gpuc_call(conn, &GPUC_REQUEST(GPUC_STAT, .name = name), result);
}

gpuc_status gpuc_rm(gpuc_conn *conn, const char *name)
{
    return gpuc_call(conn, &GPUC_REQUEST(GPUC_RM, .name = name), NULL);
}

gpuc_status gpuc_eval(gpuc_conn *conn, const char *program, const gpuc_binding *bindings,
                      size_t n_bindings, gpuc_result **result)
{
    gpuc_request request =
        GPUC_REQUEST(GPUC_EVAL, .program = program, .bindings = bindings, .n_bindings = n_bindings);

    return gpuc_call(conn, &request, result);
}

gpuc_status gpuc_query(gpuc_conn *conn, const char *program, const gpuc_binding *bindings,
                       size_t n_bindings, gpuc_result **result)
{
    gpuc_request request = GPUC_REQUEST(GPUC_QUERY, .program = program, .bindings = bindings,
                                        .n_bindings = n_bindings);

    return gpuc_call(conn, &request, result);
}

gpuc_status gpuc_commit(gpuc_conn *conn, const gpuc_mapping *mapping, uint64_t length)
{
    gpuc_request request = GPUC_REQUEST(GPUC_COMMIT, .mapping = mapping);

    if (length != GPUC_SAME_LENGTH) {
        request.flags = GPUC_SET_LENGTH;
        request.length = length;
    }
    return gpuc_call(conn, &request, NULL);
}
