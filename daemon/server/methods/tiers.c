/* The methods that move vectors between the device and the host: evict and prefetch. */
#include "engine/evict.h"
#include "server/methods/handlers.h"

gpuc_status handle_move(struct request *request)
{
    const struct params *params = &request->params;
    uint64_t n_moved = 0;
    gpuc_status st =
        (params->method->id == METHOD_EVICT ? evict : prefetch)(request->task, params, &n_moved);

    if (st == GPUC_OK)
        pack_u64(pack_key(&request->result, "count"), n_moved);
    return st;
}
