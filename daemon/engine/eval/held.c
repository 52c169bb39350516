#include "engine/eval/held.h"

#include <inttypes.h>

#include "engine/attempt.h"
#include "engine/await.h"
#include "engine/lease.h"
#include "wire/type.h"

/* Waits. */
static gpuc_status handle_move_to_copy(struct task *task, struct lease *handle)
{
    struct range whole = { 0, handle->size_bytes };
    struct hold copy = { 0 };
    struct claim claim;

    gpuc_status st = reader_lock(task, &handle->reader, &claim);
    if (st == GPUC_OK)
        st = await_block(task, whole.size_bytes, task->caller->quota, &copy);
    if (st == GPUC_OK)
        st = reader_read(task, &handle->reader, whole,
                         (struct sink){ .address = hold_address(&copy) });
    claim_release(&claim);

    if (st == GPUC_OK) {
        reader_close(&handle->reader);
        reader_open_block(&handle->reader, copy.block, whole, task->caller->quota);
        handle->is_private = true;
    }
    hold_release(&copy);
    if (st == GPUC_OK)
        attempt_release_memory(task); /* The client keeps it, so nobody should wait for it. */
    return st;
}

gpuc_status held_value_find(struct task *task, const struct binding *binding, struct block **block)
{
    const gpuc_type *type = &binding->operand.type;
    struct lease *handle;

    gpuc_status st = lease_find(task, binding->handle.value, LEASE_HANDLE, &handle);
    if (st != GPUC_OK)
        return st;
    if (handle->size_bytes != type_bytes(type))
        return error_set(task->err, GPUC_E_INVALID,
                         "'%s' is bound to %" PRIu64 " bytes, where %s needs %" PRIu64,
                         binding->identifier, handle->size_bytes, type_text(type).text,
                         type_bytes(type));

    st = handle->is_private ? GPUC_OK : handle_move_to_copy(task, handle);
    *block = handle->reader.hold.block;
    return st;
}
