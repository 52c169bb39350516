/* The methods that make, fill and end leases: upload, piece, lend and release. */
#include <inttypes.h>

#include "server/methods/handlers.h"

gpuc_status handle_upload(struct request *request)
{
    struct lease *upload;
    gpuc_status st = lease_new_upload(request->task, request->params.size.value, &upload);

    if (st == GPUC_OK)
        pack_u64(pack_key(&request->result, "upload"), upload->id);
    return st;
}

gpuc_status handle_piece(struct request *request)
{
    return upload_add_piece(request->task, &request->params);
}

gpuc_status handle_lend(struct request *request)
{
    uint64_t size_bytes = request->params.size.value;
    struct maybe min_bytes = request->params.min_size;
    uint64_t mapped_id = request->params.segment.value;
    struct lease *buffer;

    if (size_bytes == 0 ||
        (min_bytes.given && (min_bytes.value == 0 || min_bytes.value > size_bytes)))
        return error_set(request->task->err, GPUC_E_INVALID,
                         "'size' must be at least 1, and 'min_size' from 1 to 'size'");

    gpuc_status st =
        lease_new_buffer(request->task, size_bytes, maybe_or(min_bytes, 0), mapped_id, &buffer);
    if (st != GPUC_OK)
        return st;

    pack_u64(pack_key(&request->result, "buffer"), buffer->id);
    pack_u64(pack_key(&request->result, "size"), buffer->size_bytes);
    pack_u64(pack_key(&request->result, "segment"), buffer->segment->id);
    return buffer->segment->id == mapped_id ? GPUC_OK
                                            : request_pass_fd(request, buffer->segment->fd);
}

gpuc_status handle_release(struct request *request)
{
    struct caller *caller = request->task->caller;
    struct lease *lease = lease_lookup(caller, request->params.lease.value);
    if (!lease)
        return error_set(request->task->err, GPUC_E_NOT_FOUND,
                         "this connection has no lease %" PRIu64, request->params.lease.value);

    lease_end(caller, lease, maybe_or(request->params.reuse, true));
    return GPUC_OK;
}
