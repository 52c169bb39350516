#include "engine/read.h"

#include "engine/txn.h"
#include "wire/limits.h"

struct read {
    struct reading reading;
    reading_answer *answer;
    const struct vector *vector;
    struct lease *handle;
    struct claim claim; /* On the handle's block. */
    uint64_t size_bytes;
};

static void read_deinit(struct task *task)
{
    struct read *op = task->op;

    claim_release(&op->claim);
}

static struct read *read_begin(struct task *task, const struct reading *reading,
                               reading_answer *answer)
{
    struct read first = { .reading = *reading, .answer = answer };

    return task_begin_op(task, &first, sizeof first, read_deinit);
}

/* There is a slice only on the inline road. */
static gpuc_status read_answer(struct task *task)
{
    struct read *op = task->op;

    return op->answer(task, op->vector, (struct portion){ op->size_bytes, task->slice.host, 0 });
}

static gpuc_status get_deliver(struct task *task)
{
    struct read *op = task->op;
    const struct reading *reading = &op->reading;
    const struct vector *vector = op->vector = task->txn->slots[0].update.before;
    uint64_t offset = maybe_or(reading->offset, 0);

    gpuc_status st = version_check(task, &reading->name, vector, reading->if_version);
    if (st == GPUC_OK)
        st = access_check_elements(&task->caller->who, &reading->name, vector, ACCESS_READ,
                                   task->err);
    if (st != GPUC_OK)
        return st;

    uint64_t total_bytes = type_bytes(&vector->type);
    op->size_bytes = maybe_or(reading->size, total_bytes - min_u64(offset, total_bytes));
    st = range_check(offset, op->size_bytes, total_bytes, "the vector", task->err);
    if (st != GPUC_OK)
        return st;

    uint64_t from = hold_address(&vector->hold) + offset;
    if (reading->pinned.buffer.given)
        return transfer_out_pinned(task, from, op->size_bytes, reading->pinned, read_answer);
    if (transfer_admit_inline(task, op->size_bytes, reading->max_inline))
        return transfer_out_inline(task, from, op->size_bytes, read_answer);

    st = lease_new_handle(task, vector->hold.block, offset, op->size_bytes, &op->handle);
    return st == GPUC_OK
               ? op->answer(task, vector, (struct portion){ op->size_bytes, NULL, op->handle->id })
               : st;
}

gpuc_status get_start(struct task *task, const struct reading *reading, reading_answer *answer)
{
    gpuc_status st =
        read_begin(task, reading, answer) ? txn_new(task, 1) : error_no_memory(task->err);
    if (st != GPUC_OK)
        return st;

    txn_add(task->txn, &reading->name, INTENT_READ);
    return txn_open(task->txn, get_deliver);
}

static gpuc_status read_deliver(struct task *task)
{
    struct read *op = task->op;
    const struct block *block = op->handle->hold.block;
    uint64_t from = block->address + op->handle->offset + op->reading.offset.value;

    if (block->generation != op->handle->generation)
        return error_set(task->err, GPUC_E_CHANGED,
                         "a write in place has overtaken this read; start it again");
    if (op->reading.pinned.buffer.given)
        return transfer_out_pinned(task, from, op->size_bytes, op->reading.pinned, read_answer);
    if (transfer_admit_inline(task, op->size_bytes, op->reading.max_inline))
        return transfer_out_inline(task, from, op->size_bytes, read_answer);
    return error_set(task->err, GPUC_E_LIMIT,
                     "a reply carries at most %d bytes of data; read less, or into a buffer",
                     WIRE_INLINE_BYTES);
}

gpuc_status read_start(struct task *task, const struct reading *reading, reading_answer *answer)
{
    struct read *op = read_begin(task, reading, answer);
    if (!op)
        return error_no_memory(task->err);

    op->size_bytes = reading->size.value;
    gpuc_status st = lease_find(task, reading->handle.value, LEASE_HANDLE, &op->handle);
    if (st == GPUC_OK)
        st = range_check(reading->offset.value, op->size_bytes, op->handle->size_bytes, "the value",
                         task->err);
    if (st != GPUC_OK)
        return st;

    lock_claim(&op->handle->hold.block->lock, &op->claim, &task->claimant, false);
    return task_await_claims(task, read_deliver);
}
