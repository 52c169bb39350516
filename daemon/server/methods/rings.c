/* The method that gives a connection its rings. */
#include "server/methods/handlers.h"

/* Each pair is a mapping, and Linux allows a process 65,530 of those. */
enum { MAX_RINGS = 16384 };

gpuc_status handle_rings(struct request *request)
{
    struct ring_watch *watch = &request->state->ring_watch;
    struct error *err = request->task->err;

    if (request->transport->rings.header)
        return error_set(err, GPUC_E_EXISTS, "this connection has its rings already");
    if (watch->n_rings == MAX_RINGS)
        return error_set(err, GPUC_E_LIMIT, "%d connections have rings; go on using the socket",
                         MAX_RINGS);

    gpuc_status st = transport_make_rings(request->transport, &request->reply->fd, err);
    if (st != GPUC_OK)
        return st;

    watch->n_rings++;
    pack_u64(pack_key(&request->result, "size"), RING_BYTES);
    pack_u64(pack_key(&request->result, "fds"), 1);
    return GPUC_OK;
}
