/* Copies and checks a caller's request. Runs on the thread that uses the connection. */
#include "lib/request/request.h"

#include <inttypes.h>

#include "lib/request/program.h"
#include "wire/sized.h"
#include "wire/type.h"

enum {
    KNOWN_FLAGS = GPUC_ATOMIC | GPUC_NO_REPLACE | GPUC_SET_MODE | GPUC_SET_LENGTH |
                  GPUC_SET_END_ROW | GPUC_SET_TTL | GPUC_TEMPORARY | GPUC_PERMANENT | GPUC_GONE |
                  GPUC_IN_SNAPSHOT | GPUC_READ_NEXT | GPUC_RESIDENT | GPUC_EVICTABLE |
                  GPUC_DURABLE | GPUC_NOT_DURABLE
};

/* The daemon refuses a field that its method does not take, but it never sees these. */
static gpuc_status check_references(const struct method *method, const gpuc_request *fields,
                                    struct error *err)
{
    if (method_takes(method, PARAM_HANDLE) != (fields->value != NULL))
        return error_set(err, GPUC_E_INVALID, "read, and no other method, needs a 'value'");
    if (method_takes(method, PARAM_ALLOCATION) != (fields->mapping != NULL))
        return error_set(err, GPUC_E_INVALID, "commit, and no other method, needs a 'mapping'");
    if (fields->n_requests && (!method_takes(method, PARAM_REQUESTS) || !fields->requests))
        return error_set(err, GPUC_E_INVALID, "batch, and no other method, needs 'requests'");
    for (size_t i = 0; i < fields->n_names; i++)
        if (!fields->names || !fields->names[i])
            return error_set(err, GPUC_E_INVALID, "'names' is NULL, or holds one");
    if (fields->n_requests > WIRE_BATCH_REQUESTS)
        return error_set(err, GPUC_E_LIMIT, "a batch has at most %d requests", WIRE_BATCH_REQUESTS);
    return GPUC_OK;
}

static gpuc_status check_elements(const struct method *method, const gpuc_request *fields,
                                  struct error *err)
{
    const gpuc_type *type = fields->type;
    const gpuc_io *io = &fields->io;

    if (io->kind && !method_takes_elements(method) && !method->gives_elements)
        return error_set(err, GPUC_E_INVALID, "%s takes no 'io'", method->name);
    if (!io->kind && method->gives_elements && method->gives_values && fields->offset_bytes)
        return error_set(err, GPUC_E_INVALID, "a %s with an offset needs an 'io'", method->name);
    if (io->size_bytes > UINT64_MAX - fields->offset_bytes)
        return error_set(err, GPUC_E_RANGE, "the offset and the size overflow");

    gpuc_status st = type ? type_check(type, err) : GPUC_OK;
    if (st != GPUC_OK)
        return st;
    if (type && method_takes_elements(method) && type_bytes(type) != io->size_bytes)
        return error_set(err, GPUC_E_INVALID, "%s has %" PRIu64 " bytes, but 'io' has %" PRIu64,
                         type_text(type).text, type_bytes(type), io->size_bytes);
    return io_check(io, err);
}

static gpuc_status check_bindings(const gpuc_request *fields, struct error *err)
{
    uint64_t array_bytes = 0;

    if (fields->n_bindings && !fields->bindings)
        return error_set(err, GPUC_E_INVALID, "'bindings' is NULL");
    if (fields->n_bindings > UINT16_MAX)
        return error_set(err, GPUC_E_LIMIT, "a program has at most %d bindings", UINT16_MAX);
    for (size_t i = 0; i < fields->n_bindings; i++) {
        const gpuc_binding *binding = &fields->bindings[i];

        if (!binding->ident || (unsigned)binding->kind > GPUC_BIND_VALUE)
            return error_set(err, GPUC_E_INVALID, "a binding needs an identifier and a kind");
        if (binding->kind == GPUC_BIND_VALUE &&
            (!binding->data || !value_of(binding->data)->handle))
            return error_set(err, GPUC_E_INVALID, "'%s' is bound to no value on the device",
                             binding->ident);
        if (binding->kind != GPUC_BIND_ARRAY)
            continue;
        if (!binding->type)
            return error_set(err, GPUC_E_INVALID, "the array '%s' needs a type", binding->ident);
        if (type_check(binding->type, err) != GPUC_OK)
            return err->code;
        if (!binding->data && type_bytes(binding->type))
            return error_set(err, GPUC_E_INVALID, "the array '%s' is NULL", binding->ident);
        if (__builtin_add_overflow(array_bytes, type_bytes(binding->type), &array_bytes))
            return error_set(err, GPUC_E_RANGE, "the size of the bound arrays overflows");
    }
    return GPUC_OK;
}

gpuc_status request_import(const struct method **method, gpuc_request *fields,
                           const gpuc_request *given, struct error *err)
{
    if (!given)
        return error_set(err, GPUC_E_INVALID, "the request is NULL");

    gpuc_status st = sized_copy(fields, sizeof *fields, SIZE_THROUGH(gpuc_request, timeout_ms),
                                given, "gpuc_request", err);
    if (st != GPUC_OK)
        return st;
    *method = method_for_api(fields->method);
    if (!*method)
        return error_set(err, GPUC_E_UNSUPPORTED, "%d is not a method", (int)fields->method);
    if (fields->flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(err, GPUC_E_UNSUPPORTED, "the request has an unknown flag");
    if ((fields->flags & GPUC_TEMPORARY) && (fields->flags & GPUC_PERMANENT))
        return error_set(err, GPUC_E_INVALID, "a vector cannot be both temporary and permanent");
    if ((fields->flags & GPUC_RESIDENT) && (fields->flags & GPUC_EVICTABLE))
        return error_set(err, GPUC_E_INVALID, "a vector cannot be both resident and evictable");
    if ((fields->flags & GPUC_DURABLE) && (fields->flags & GPUC_NOT_DURABLE))
        return error_set(err, GPUC_E_INVALID, "a vector cannot be both durable and not");

    st = check_references(*method, fields, err);
    if (st == GPUC_OK)
        st = check_elements(*method, fields, err);
    return st == GPUC_OK ? check_bindings(fields, err) : st;
}

static gpuc_status import_batch(struct checked_request *batch, struct error *err)
{
    const gpuc_request *first = batch->fields.requests;

    for (size_t i = 0; i < batch->n_parts; i++) {
        struct checked_request *part = &batch->parts[i];
        /* The caller's structs may be from another release, and so have another size. */
        const void *given = (const char *)first + i * first->struct_size;
        gpuc_status st = request_import(&part->method, &part->fields, given, err);

        if (st == GPUC_OK && (part->method->stands_alone || part->fields.value))
            st = error_set(err, GPUC_E_INVALID, "a batch may not hold %s", part->method->name);
        if (st != GPUC_OK)
            return error_set(err, st, "request %zu of the batch: %s", i, err->message);
    }
    return GPUC_OK;
}

static bool program_writes(const gpuc_request *fields)
{
    if (fields->method != GPUC_EVAL || !fields->program)
        return false;
    /* A binding could make what looks like a temporary stand for a vector. */
    for (size_t i = 0; i < fields->n_bindings; i++)
        if (fields->bindings[i].kind == GPUC_BIND_VECTOR && fields->bindings[i].ident[0] == '_')
            return true;
    return program_may_assign(fields->program);
}

gpuc_status request_init(struct checked_request *request, struct checked_request *batch,
                         const struct link *link, struct error *err)
{
    const gpuc_request *fields = &request->fields;
    const gpuc_value *value = fields->value;
    bool is_batch = method_takes(request->method, PARAM_REQUESTS);

    request->parts = is_batch ? batch : request;
    request->n_parts = is_batch ? fields->n_requests : 1;
    if (is_batch && import_batch(request, err) != GPUC_OK)
        return err->code;
    if (value && fields->offset_bytes + fields->io.size_bytes > value->size_bytes)
        return error_set(err, GPUC_E_RANGE,
                         "%" PRIu64 " bytes from %" PRIu64 " pass the value's %" PRIu64,
                         fields->io.size_bytes, fields->offset_bytes, value->size_bytes);
    if (value && value_of(value)->owner->link != link)
        return error_set(err, GPUC_E_INVALID, "the value belongs to another connection");

    for (size_t i = 0; i < request->n_parts; i++) {
        struct checked_request *part = &request->parts[i];

        part->payload.io = &part->fields.io;
        part->payload.name = part->fields.name;
        request->writes |= part->method->writes || program_writes(&part->fields);
    }
    return GPUC_OK;
}

gpuc_status request_check_bound_values(const gpuc_request *fields, const struct link *link,
                                       struct error *err)
{
    for (size_t i = 0; i < fields->n_bindings; i++) {
        const gpuc_binding *binding = &fields->bindings[i];

        if (binding->kind != GPUC_BIND_VALUE)
            continue;
        if (value_of(binding->data)->owner->link != link)
            return error_set(err, GPUC_E_INVALID, "the value '%s' belongs to another connection",
                             binding->ident);
        if (value_of(binding->data)->owner->epoch != link->epoch)
            return error_set(err, GPUC_E_DISCONNECTED,
                             "the value '%s' was lost with the connection; get it again",
                             binding->ident);
    }
    return GPUC_OK;
}

bool request_expects_version(const gpuc_request *fields)
{
    for (size_t i = 0; i < fields->n_bindings; i++)
        if (fields->bindings[i].if_version && fields->bindings[i].if_version != GPUC_ABSENT)
            return true;
    return fields->if_version && fields->if_version != GPUC_ABSENT;
}
