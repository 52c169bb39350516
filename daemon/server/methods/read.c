/* The methods that look at one vector and change nothing: stat, wait, get and read. */
#include "engine/attempt.h"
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

/* One end of a slice of `length` rows, which as in Python may lie past either end of them. */
static uint64_t slice_bound(param_index bound, uint64_t fallback, uint64_t length)
{
    if (!bound.given)
        return fallback;
    if (bound.value < 0)
        return length - min_u64(-(uint64_t)bound.value, length);
    return min_u64((uint64_t)bound.value, length);
}

/* Narrow `range`, which is the whole vector, to the rows that a get asks for, and say which. */
static gpuc_status rows_select(struct request *request, const gpuc_type *type, struct range *range)
{
    const struct params *params = &request->params;

    if (type->ndim == 0)
        return error_set(request->task->err, GPUC_E_TYPE, "'%s' is %s, which has no rows",
                         params->name.spelling, type_text(type).text);

    uint64_t length = type->shape[0], row = slice_bound(params->row, 0, length);
    uint64_t n_rows = max_u64(slice_bound(params->end_row, length, length), row) - row;
    *range =
        (struct range){ range->offset + row * type_row_bytes(type), n_rows * type_row_bytes(type) };
    pack_u64(pack_key(&request->result, "row"), row);
    pack_u64(pack_key(&request->result, "rows"), n_rows);
    return GPUC_OK;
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
    if (st == GPUC_OK)
        st = attempt_use_block(task, vector->hold.block);
    if (st != GPUC_OK)
        return st;

    bool by_row = params->row.given || params->end_row.given;
    struct range range = vector_range(vector);
    st = by_row ? rows_select(request, &vector->type, &range) : GPUC_OK;

    uint64_t offset = maybe_or(params->offset, 0);
    uint64_t size_bytes =
        maybe_or(params->size, range.size_bytes - min_u64(offset, range.size_bytes));
    if (st == GPUC_OK)
        st = range_check(offset, size_bytes, range.size_bytes, by_row ? "those rows" : "the vector",
                         task->err);
    if (st == GPUC_OK)
        st = deliver_from_device(task, params, vector->hold.block, range.offset + offset,
                                 size_bytes, &delivery);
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
        st = attempt_use_block(task, handle->reader.hold.block);
    if (st == GPUC_OK)
        st = deliver_from_reader(task, params, &handle->reader,
                                 (struct range){ offset, size_bytes }, &delivery);
    if (st == GPUC_OK)
        reply_delivery(&request->result, delivery);
    return st;
}
