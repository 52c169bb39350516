#include "engine/lease.h"

#include <inttypes.h>
#include <stdlib.h>

#include "engine/await.h"
#include "wire/limits.h"

static int lease_compare(const struct lease *a, const struct lease *b)
{
    return compare_u64(a->id, b->id);
}

TREE_DEFINE(lease_tree, lease, node, lease_compare)

static gpuc_status lease_new(struct task *task, enum lease_kind kind, struct lease **lease)
{
    struct caller *caller = task->caller;

    if (caller->n_leases == WIRE_LEASES)
        return error_set(task->err, GPUC_E_LIMIT,
                         "a connection has at most %d leases; release some", WIRE_LEASES);
    *lease = calloc(1, sizeof **lease);
    if (!*lease)
        return error_no_memory(task->err);

    (*lease)->id = ++caller->last_lease_id;
    (*lease)->kind = kind;
    RB_INSERT(lease_tree, &caller->leases, *lease);
    caller->n_leases++;
    return GPUC_OK;
}

gpuc_status lease_new_buffer(struct task *task, uint64_t size_bytes, uint64_t min_bytes,
                             uint64_t mapped_id, struct lease **lease)
{
    gpuc_status st = lease_new(task, LEASE_BUFFER, lease);

    if (st == GPUC_OK)
        st = await_segment(task, size_bytes, min_bytes, mapped_id, &(*lease)->segment);
    if (st == GPUC_OK) {
        (*lease)->size_bytes = (*lease)->segment->size_bytes;
        task->caller->pinned_bytes += (*lease)->size_bytes;
    }
    return st;
}

gpuc_status lease_new_upload(struct task *task, uint64_t size_bytes, struct lease **lease)
{
    gpuc_status st = lease_new(task, LEASE_UPLOAD, lease);
    if (st != GPUC_OK)
        return st;

    (*lease)->size_bytes = size_bytes;
    return await_block(task, size_bytes, task->caller->quota, &(*lease)->hold);
}

static gpuc_status lease_new_borrower(struct task *task, enum lease_kind kind,
                                      const struct block *block, struct lease **lease)
{
    gpuc_status st = block_check_borrower(block, task->caller->quota, task->err);

    return st == GPUC_OK ? lease_new(task, kind, lease) : st;
}

gpuc_status lease_new_handle(struct task *task, struct block *block, uint64_t offset,
                             uint64_t size_bytes, struct lease **lease)
{
    gpuc_status st = lease_new_borrower(task, LEASE_HANDLE, block, lease);

    if (st == GPUC_OK) {
        (*lease)->size_bytes = size_bytes;
        reader_open_block(&(*lease)->reader, block, (struct range){ offset, size_bytes },
                          task->caller->quota);
    }
    return st;
}

gpuc_status lease_new_handle_from(struct task *task, struct reader *reader, struct lease **lease)
{
    gpuc_status st = lease_new(task, LEASE_HANDLE, lease);

    if (st == GPUC_OK) {
        (*lease)->size_bytes = reader->range.size_bytes;
        reader_clone(&(*lease)->reader, reader);
    }
    return st;
}

gpuc_status lease_new_mapping(struct task *task, struct block *block, bool writable,
                              struct lease **lease)
{
    gpuc_status st = lease_new_borrower(task, LEASE_MAPPING, block, lease);

    if (st == GPUC_OK) {
        hold_borrow(&(*lease)->hold, block, task->caller->quota);
        (*lease)->writable = writable;
        block->n_mappings++;
        block->n_writable_mappings += writable;
        task_engine(task)->n_mappings++;
    }
    return st;
}

struct lease *lease_lookup(struct caller *caller, uint64_t id)
{
    return RB_FIND(lease_tree, &caller->leases, &(struct lease){ .id = id });
}

gpuc_status lease_find(struct task *task, uint64_t id, enum lease_kind kind, struct lease **lease)
{
    static const char *const nouns[] = {
        [LEASE_BUFFER] = "buffer",
        [LEASE_UPLOAD] = "upload",
        [LEASE_HANDLE] = "handle",
        [LEASE_MAPPING] = "mapping",
    };

    *lease = lease_lookup(task->caller, id);
    if (!*lease || (*lease)->kind != kind)
        return error_set(task->err, GPUC_E_NOT_FOUND, "this connection has no %s %" PRIu64,
                         nouns[kind], id);
    return GPUC_OK;
}

void lease_end(struct caller *caller, struct lease *lease, bool reused)
{
    if (lease->segment) {
        caller->pinned_bytes -= lease->size_bytes;
        pool_return(&caller->engine->store->pool, lease->segment, reused);
    }
    if (lease->kind == LEASE_MAPPING) {
        lease->hold.block->n_mappings--;
        lease->hold.block->unmapped = moment_now();
        lease->hold.block->n_writable_mappings -= lease->writable;
        caller->engine->n_mappings--;
    }
    reader_close(&lease->reader);
    hold_release(&lease->hold);
    RB_REMOVE(lease_tree, &caller->leases, lease);
    caller->n_leases--;
    free(lease);
}

void leases_end_from(struct caller *caller, uint64_t first_id)
{
    struct lease *lease;

    while ((lease = RB_NFIND(lease_tree, &caller->leases, &(struct lease){ .id = first_id })))
        lease_end(caller, lease, false);
}
