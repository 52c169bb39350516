/* The methods that a save is made of, snapshot and recall; and a load: fits, prepare, publish. */
#include "engine/fits.h"
#include "engine/prepared.h"
#include "engine/snapshot.h"
#include "engine/txn.h"
#include "server/methods/handlers.h"

gpuc_status handle_snapshot(struct request *request)
{
    return snapshot_take(request->task, &request->params);
}

/* Waits. Delivers all that the reader has: in the reply if it fits, else behind a handle. */
static gpuc_status deliver_whole(struct request *request, struct reader *reader,
                                 struct delivery *delivery)
{
    struct range whole = { 0, reader->range.size_bytes };
    struct lease *handle;

    if (delivery_fits_inline(request->task, &request->params, whole.size_bytes))
        return deliver_from_reader(request->task, &request->params, reader, whole, delivery);

    gpuc_status st = lease_new_handle_from(request->task, reader, &handle);
    if (st == GPUC_OK)
        *delivery = (struct delivery){ whole.size_bytes, .handle = handle->id };
    return st;
}

gpuc_status handle_recall(struct request *request)
{
    struct task *task = request->task;
    const struct params *params = &request->params;
    struct delivery delivery;

    /* After a restart the snapshot has gone, but the same version in the store is as good. */
    if (!task->caller->snapshot && params->if_version.given)
        return handle_get(request);

    gpuc_status st = snapshot_check(task);
    if (st != GPUC_OK)
        return st;

    struct snapshot_entry *entry = snapshot_find(task->caller, &params->name);
    if (!entry)
        return error_set(task->err, GPUC_E_NOT_FOUND, "the snapshot has no vector '%s'",
                         params->name.spelling);

    st = version_check(task, &params->name, entry->vector, params->if_version);
    if (st == GPUC_OK)
        st = access_check_elements(&task->caller->who, &params->name, entry->vector, ACCESS_READ,
                                   task->err);
    if (st == GPUC_OK)
        st = deliver_whole(request, &entry->reader, &delivery);
    if (st != GPUC_OK)
        return st;

    reply_vector(&request->result, request, entry->vector);
    reply_delivery(&request->result, delivery);
    return GPUC_OK;
}

gpuc_status handle_fits(struct request *request)
{
    return fits_check(request->task, request->params.size.value);
}

gpuc_status handle_prepare(struct request *request)
{
    return prepare_put(request->task, &request->params);
}

gpuc_status handle_publish(struct request *request)
{
    return publish_puts(request->task, request->params.count.value);
}
