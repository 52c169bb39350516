/* The methods that look at one vector and change nothing: stat, wait, get and read. */
#include "engine/txn.h"
#include "engine/wait.h"
#include "server/methods/handlers.h"

gpuc_status handle_stat(struct request *request)
{
    struct task *task = request->task;
    const struct name *name = &request->params.name;
    struct vector *vector = store_find(task_store(task), name);

    gpuc_status st = version_check(task, name, vector, request->params.if_version);
    if (st == GPUC_OK && !(vector && access_may_see(&task->caller->who, vector)))
        st = access_check(&task->caller->who, name, vector, ACCESS_READ, task->err);
    if (st == GPUC_OK)
        reply_vector(&request->result, request, vector);
    return st;
}

gpuc_status handle_wait(struct request *request)
{
    struct task *task = request->task;
    const struct params *params = &request->params;
    bool for_prefix = params->prefix.name.text, for_removal = maybe_or(params->gone, false);
    struct vector *vector;
    gpuc_status st;

    if (for_prefix == (params->name.text != NULL))
        return error_set(task->err, GPUC_E_INVALID, "wait needs 'name' or 'prefix', but not both");
    if (for_removal && (for_prefix || params->version.value))
        return error_set(task->err, GPUC_E_INVALID, "'gone' takes no 'prefix' and no 'version'");
    if (params->prefix.everyone)
        return error_set(task->err, GPUC_E_INVALID, "a wait is within one user's name space");
    if (for_removal)
        return wait_for_removal(task, params);
    if (for_prefix) {
        st = wait_for_change(task, params);
        pack_u64(pack_key(&request->result, "version"), task_store(task)->changes.last_stamp);
        return st;
    }

    st = wait_for_version(task, params, &vector);
    if (st == GPUC_OK)
        reply_vector(&request->result, request, vector);
    return st;
}

/* Waits. `vector` is the snapshot of the name, or NULL. */
static gpuc_status get_snapshot(struct request *request, struct vector *vector)
{
    struct task *task = request->task;
    const struct params *params = &request->params;
    struct delivery delivery;

    gpuc_status st = version_check(task, &params->name, vector, params->if_version);
    if (st == GPUC_OK)
        st = access_check_elements(&task->caller->who, &params->name, vector, ACCESS_READ,
                                   task->err);
    if (st != GPUC_OK)
        return st;

    uint64_t total_bytes = type_bytes(&vector->type), offset = maybe_or(params->offset, 0);
    uint64_t size_bytes = maybe_or(params->size, total_bytes - min_u64(offset, total_bytes));
    st = range_check(offset, size_bytes, total_bytes, "the vector", task->err);
    if (st == GPUC_OK)
        st = deliver_from_device(task, params, vector->hold.block, offset, size_bytes, &delivery);
    if (st != GPUC_OK)
        return st;

    reply_vector(&request->result, request, vector);
    pack_u64(pack_key(&request->result, "size"), size_bytes);
    reply_delivery(&request->result, delivery);
    return GPUC_OK;
}

gpuc_status handle_get(struct request *request)
{
    struct txn txn;

    reply_prepare_vector(request, &request->params);

    gpuc_status st = txn_init(&txn, request->task, 1);
    if (st == GPUC_OK) {
        txn_add(&txn, &request->params.name, INTENT_READ);
        st = txn_open(&txn);
    }
    if (st == GPUC_OK)
        st = get_snapshot(request, txn.slots[0].update.before);
    st = request_send(request, st);
    txn_deinit(&txn);
    return st;
}

gpuc_status handle_read(struct request *request)
{
    struct task *task = request->task;
    const struct params *params = &request->params;
    uint64_t offset = params->offset.value, size_bytes = params->size.value;
    struct delivery delivery;
    struct lease *handle;

    gpuc_status st = lease_find(task, params->handle.value, LEASE_HANDLE, &handle);
    if (st == GPUC_OK)
        st = range_check(offset, size_bytes, handle->size_bytes, "the value", task->err);
    if (st == GPUC_OK)
        st = deliver_from_reader(task, params, &handle->reader,
                                 (struct range){ offset, size_bytes }, &delivery);
    if (st == GPUC_OK)
        reply_delivery(&request->result, delivery);
    return st;
}
