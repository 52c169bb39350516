/*
 * The roads of the arrays that are bound to a program. Runs on the thread that uses the connection.
 *
 *   small    They go in the message.
 *   medium   They are copied whole into a staging buffer, which has as much room again for the
 *            program's values. The device works on that memory, so it all takes one round trip
 *            after the loan. If there is no loan to be had, they go in the message.
 *   large    Each goes up in pieces, as the elements of a `put` do, and the request names uploads.
 *
 * An array that lies in one of the program's pinned buffers is not copied at all.
 */
#pragma once

#include "lib/request/request.h"
#include "lib/transfer/transfer.h"

/* Set `bound_bytes`, and make `arrays` if they may be needed. The caller frees those. */
gpuc_status bound_init(struct checked_request *part, struct error *err);

static inline bool bound_are_large(const struct checked_request *part)
{
    return part->bound_bytes > WIRE_INLINE_BYTES;
}

/*
 * Begin an attempt. Arrays that need copying get ROAD_STAGED; medium ones only if `may_borrow`, and
 * then bound_borrow and bound_stage must follow. It fails if the daemon cannot take so much.
 */
gpuc_status bound_choose_roads(struct checked_request *part, const struct link *link,
                               const struct buffer_list *buffers, bool may_borrow,
                               struct error *err);

/* Ask for the staging buffer for medium arrays. */
void bound_borrow(const struct checked_request *part, struct transfer *transfer);

/* Once that is answered: copy them into it, or else send them inline after all. */
void bound_stage(struct checked_request *part, struct transfer *transfer);

/* The payload of a binding, or NULL if that goes in the message. */
static inline struct payload *bound_payload(const struct checked_request *part, size_t binding)
{
    struct payload *payload = part->arrays ? &part->arrays[binding].payload : NULL;

    return payload && (payload->road == ROAD_PINNED || payload->road == ROAD_STAGED) ? payload
                                                                                     : NULL;
}
