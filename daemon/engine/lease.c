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

static gpuc_status leases_check(struct task *task, size_t n_more)
{
    if (task->caller->n_leases + n_more > WIRE_LEASES)
        return error_set(task->err, GPUC_E_LIMIT,
                         "a connection has at most %d leases; release some", WIRE_LEASES);
    return GPUC_OK;
}

static gpuc_status lease_new(struct task *task, enum lease_kind kind, struct lease **lease)
{
    struct caller *caller = task->caller;

    if (leases_check(task, 1) != GPUC_OK)
        return task->err->code;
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
    st = await_block(task, size_bytes, task->caller->quota, &(*lease)->hold);
    block_set_parked((*lease)->hold.block, true);
    return st;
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

/* Mappings */

struct mapped_blocks {
    size_t n_holds, max_holds;
    struct hold holds[];
};

gpuc_status lease_new_mapping(struct task *task, const struct vector *first, size_t n_blocks,
                              bool writable, struct lease **lease)
{
    struct block *block = first->hold.block;
    struct allocation *allocation = block->allocation;

    gpuc_status st = exposure_check(allocation, first->hold.quota, task->err);
    if (st == GPUC_OK)
        st = leases_check(task, n_blocks);
    if (st == GPUC_OK)
        st = lease_new_borrower(task, LEASE_MAPPING, block, lease);
    if (st != GPUC_OK)
        return st;

    struct mapped_blocks *mapped = malloc(sizeof *mapped + n_blocks * sizeof(struct hold));
    if (!mapped)
        return error_no_memory(task->err);
    *mapped = (struct mapped_blocks){ .max_holds = n_blocks };
    hold_borrow(&(*lease)->hold, block, task->caller->quota);
    (*lease)->mapped = mapped;
    (*lease)->writable = writable;
    mapping_add_block(*lease, block);
    task->caller->n_leases += n_blocks - 1;
    task_engine(task)->n_mappings++;

    struct mappers mappers = allocation->exposure.mappers;
    exposure_open(&task_store(task)->heap.exposures, allocation, first->hold.quota);
    exposure_set_mappers(allocation,
                         (struct mappers){ mappers.n_all + 1, mappers.n_writers + writable });
    return GPUC_OK;
}

void mapping_add_block(struct lease *mapping, struct block *block)
{
    hold_borrow(&mapping->mapped->holds[mapping->mapped->n_holds++], block, mapping->hold.quota);
    block_drop_image(block);
    block->n_mappings++;
    block->n_writable_mappings += mapping->writable;
}

static void mapping_note_unmapped(struct store *store, const struct lease *mapping)
{
    const struct mapped_blocks *mapped = mapping->mapped;
    struct allocation *allocation = mapping->hold.block->allocation;
    struct mappers mappers = allocation->exposure.mappers;

    mappers.n_all--;
    mappers.n_writers -= mapping->writable;
    exposure_set_mappers(allocation, mappers);
    if (mappers.n_all && (mappers.n_writers || !mapping->writable))
        return;

    /* The entry of any one vector can tell the next daemon. */
    for (size_t i = 0; i < mapped->n_holds; i++) {
        const struct block *block = mapped->holds[i].block;

        if (block->vector && !block->n_staged) {
            store_note_unmapping(store, block->vector);
            return;
        }
    }
}

static void mapping_end(struct caller *caller, struct lease *mapping, bool unmapped)
{
    struct mapped_blocks *mapped = mapping->mapped;
    struct moment now = moment_now();

    if (unmapped)
        mapping_note_unmapped(caller->engine->store, mapping);
    for (struct hold *hold = mapped->holds; hold < mapped->holds + mapped->n_holds; hold++) {
        hold->block->n_mappings--;
        hold->block->n_writable_mappings -= mapping->writable;
        hold->block->unmapped = now;
        hold_release(hold);
    }
    caller->n_leases -= mapped->max_holds - 1;
    caller->engine->n_mappings--;
    free(mapped);
}

/* Finding and ending */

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

void lease_end(struct caller *caller, struct lease *lease, bool is_done)
{
    if (lease->segment) {
        caller->pinned_bytes -= lease->size_bytes;
        pool_return(&caller->engine->store->pool, lease->segment, is_done);
    }
    if (lease->mapped)
        mapping_end(caller, lease, is_done);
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
        lease_end(caller, lease, lease->kind == LEASE_MAPPING); /* Its descriptor never left. */
}
