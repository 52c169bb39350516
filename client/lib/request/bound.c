/* The roads of bound arrays; see bound.h. Runs on the thread that uses the connection. */
#include "lib/request/bound.h"

#include <stdlib.h>

#include "wire/type.h"

enum {
    MEDIUM_BYTES = 16 << 10, /* From here on, the copies that are saved outweigh the loan. */
    /* An array up to this size goes in the message, whatever the others do. All of them fit. */
    TINY_BYTES = 4096,
    ALIGN_BYTES = 256, /* The device works in place only on an array that starts at a multiple. */
};

static uint64_t binding_bytes(const gpuc_binding *binding)
{
    return binding->kind == GPUC_BIND_ARRAY ? type_bytes(binding->type) : 0;
}

gpuc_status bound_init(struct checked_request *part, struct error *err)
{
    const gpuc_request *fields = &part->fields;

    for (size_t i = 0; i < fields->n_bindings; i++)
        part->bound_bytes += binding_bytes(&fields->bindings[i]);
    if (!fields->n_bindings || part->bound_bytes < MEDIUM_BYTES)
        return GPUC_OK;
    part->arrays = calloc(fields->n_bindings, sizeof *part->arrays);
    return part->arrays ? GPUC_OK : error_no_memory(err);
}

gpuc_status bound_choose_roads(struct checked_request *part, const struct link *link,
                               const struct buffer_list *buffers, bool may_borrow,
                               struct error *err)
{
    bool is_known = link->greeting.has_rings;

    if (bound_are_large(part) && !is_known)
        return error_set(err, GPUC_E_LIMIT,
                         "bound arrays have at most %d bytes in all with this daemon (release %s); "
                         "put one as a vector",
                         WIRE_INLINE_BYTES, link->greeting.release);

    part->room_for_values.transfer = NULL;
    for (size_t i = 0; part->arrays && i < part->fields.n_bindings; i++) {
        const gpuc_binding *binding = &part->fields.bindings[i];
        struct bound_array *array = &part->arrays[i];

        array->io = gpuc_io_memory(binding->data, binding_bytes(binding));
        array->payload = (struct payload){ &array->io, binding->ident, .is_bound = true };
        if (is_known && array->io.size_bytes > TINY_BYTES)
            payload_choose_road(&array->payload, buffers,
                                may_borrow || bound_are_large(part) ? 0 : UINT64_MAX);
    }
    return GPUC_OK;
}

void bound_borrow(const struct checked_request *part, struct transfer *transfer)
{
    uint64_t size_bytes = 0;

    for (size_t i = 0; i < part->fields.n_bindings; i++)
        size_bytes += round_up(part->arrays[i].io.size_bytes, ALIGN_BYTES);
    transfer_borrow(transfer, 2 * size_bytes, size_bytes);
}

void bound_stage(struct checked_request *part, struct transfer *transfer)
{
    uint64_t offset_bytes = 0;

    for (size_t i = 0; i < part->fields.n_bindings; i++) {
        struct bound_array *array = &part->arrays[i];

        if (array->payload.road != ROAD_STAGED)
            continue;
        array->payload.road = transfer->staging ? ROAD_PINNED : ROAD_INLINE;
        if (!transfer->staging)
            continue;

        transfer_copy(transfer, TRANSFER_UP, &array->io, offset_bytes);
        array->io.context = transfer->staging + offset_bytes;
        array->payload.lease = transfer->staging_lease;
        array->payload.lease_offset = offset_bytes;
        offset_bytes += round_up(array->io.size_bytes, ALIGN_BYTES);
    }
    part->room_for_values.transfer = transfer->staging ? transfer : NULL;
    part->room_for_values.offset_bytes = offset_bytes;
    part->room_for_values.size_bytes = transfer->wanted_bytes - offset_bytes;
}
