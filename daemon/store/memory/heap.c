#include "store/memory/heap.h"

#include <assert.h>
#include <stdlib.h>

#include "wire/text.h"

enum {
    IDLE_MS = 3000,
    SMALL_SLAB_BYTES = 32 << 20,
    MIN_BLOCKS_PER_SLAB = 4,         /* A larger block gets a whole allocation. */
    DEFAULT_ALLOCATION_LIMIT = 4096, /* Used where there is no descriptor store. */
};

#define HEAP_OF(pointer) CONTAINER_OF(pointer, struct heap, recycler)
#define ALLOCATION_OF(item) CONTAINER_OF(item, struct allocation, recyclable)
#define SPAN_OF(item) CONTAINER_OF(item, struct span, recyclable)

/* Spans take their turn with allocations, so that what is unmapped is free before more is asked. */
enum { ITEM_ALLOCATION, ITEM_SPAN };

/* Allocations */

static bool allocation_is_usable_slab(const struct allocation *allocation)
{
    return allocation->kind == ALLOCATION_SLAB && !allocation_is_lost(allocation);
}

/* `size_bytes` wraps round for bytes that are freed. */
static void allocation_count_used(struct allocation *allocation, uint64_t size_bytes)
{
    allocation->used_bytes += size_bytes;
    allocation->heap->used_bytes += size_bytes;
    if (allocation_is_usable_slab(allocation))
        allocation->heap->hole_bytes -= size_bytes;
}

bool heap_adopt(struct heap *heap, struct allocation *allocation)
{
    bool is_usable = !allocation_is_lost(allocation) && allocation->kind != ALLOCATION_PACK;
    struct extents *space = !is_usable                            ? &heap->free_unusable
                            : allocation->kind == ALLOCATION_SLAB ? &heap->free_in_slabs
                                                                  : &heap->free_wholes;

    allocation->heap = heap;
    heap->reserved_bytes += allocation->memory.size_bytes;
    heap->n_allocations++;
    if (!region_init(&allocation->region, space, allocation->id, allocation->memory.size_bytes)) {
        recycler_discard(&heap->recycler, &allocation->recyclable);
        return false;
    }
    if (allocation_is_usable_slab(allocation)) {
        LIST_INSERT_HEAD(&heap->slabs, allocation, slab_link);
        heap->hole_bytes += allocation->memory.size_bytes;
    }
    recycler_keep(&heap->recycler, &allocation->recyclable, true);
    return true;
}

/* Blocks */

static void block_free(struct block *block)
{
    struct allocation *allocation = block->allocation;
    struct heap *heap = allocation->heap;

    assert(TAILQ_EMPTY(&block->lock.claims));
    allocation_count_used(allocation, -block->size_bytes);
    extent_give(block->extent);
    exposure_note_gap(allocation, block->size_bytes);
    free(block);
    if (!region_is_empty(&allocation->region))
        return;

    recycler_keep(&heap->recycler, &allocation->recyclable, true);
    /* A client may still have an exposed allocation mapped, so it must never hold another value. */
    if (allocation_is_exposed(allocation) || allocation_is_lost(allocation)) {
        recycler_retire(&heap->recycler, &allocation->recyclable);
        recycler_sweep(&heap->recycler);
    }
}

/* Outside a slab or a pack, the block takes all of `room`, though only `size_bytes` is charged. */
static struct block *block_new(struct extent *room, uint64_t offset, uint64_t size_bytes)
{
    struct allocation *allocation = CONTAINER_OF(room->region, struct allocation, region);
    struct heap *heap = allocation->heap;
    bool is_shared = allocation->kind == ALLOCATION_SLAB || allocation->kind == ALLOCATION_PACK;
    uint64_t taken_bytes = is_shared ? size_bytes : room->size_bytes;
    bool was_idle = region_is_empty(room->region);
    struct block *block = block_new_away(size_bytes, NULL);

    if (!block || !(block->extent = extent_take(room, offset, taken_bytes))) {
        free(block);
        return NULL;
    }
    block->extent->block = block;
    block->allocation = allocation;
    block->address = allocation->memory.address + offset;
    block->is_lost = allocation_is_lost(allocation);
    block->unheld = block_free;

    if (was_idle)
        recycler_reuse(&heap->recycler, &allocation->recyclable);
    allocation_count_used(allocation, size_bytes);
    return block;
}

struct block *heap_place(struct allocation *allocation, uint64_t offset, uint64_t size_bytes)
{
    return block_new(region_last(&allocation->region), offset, size_bytes);
}

void heap_make_pack(struct hold *whole, size_t n_members)
{
    struct allocation *allocation = whole->block->allocation;

    hold_release(whole);
    region_set_extents(&allocation->region, &allocation->heap->free_unusable);
    allocation->kind = ALLOCATION_PACK;
    allocation->exposure.n_members = n_members;
}

void heap_resize(struct block *block, uint64_t size_bytes)
{
    assert(size_bytes <= block->extent->size_bytes);
    allocation_count_used(block->allocation, size_bytes - block->size_bytes);
    block_set_size(block, size_bytes);
}

bool heap_take_hole(struct heap *heap, uint64_t size_bytes, struct hold *hold)
{
    struct extent *hole = extents_find(&heap->free_in_slabs, size_bytes);

    hold_own(hold, hole ? block_new(hole, hole->offset, size_bytes) : NULL, NULL);
    return hold->block;
}

void heap_close_span(struct heap *heap, struct span *span)
{
    span->recyclable.kind = ITEM_SPAN;
    recycler_discard(&heap->recycler, &span->recyclable);
}

/* Requests */

uint64_t heap_small_bytes(const struct heap *heap)
{
    return heap->slab_bytes / MIN_BLOCKS_PER_SLAB;
}

uint64_t heap_room_bytes(const struct heap *heap, const struct quota *quota)
{
    return min_u64(heap->limit_bytes - min_u64(heap->used_bytes, heap->limit_bytes),
                   quota_left(quota, RESOURCE_DEVICE_BYTES));
}

/* The size of the smallest allocation that would hold the request. */
static uint64_t request_whole_bytes(const struct heap *heap, const struct heap_request *request)
{
    return round_up(request->size_bytes, heap->backend->granularity_bytes);
}

static bool request_is_small(const struct heap *heap, const struct heap_request *request)
{
    return !request->whole && request->size_bytes <= heap_small_bytes(heap);
}

/* An idle whole allocation that would waste no more than an eighth, or NULL. */
static struct extent *heap_find_whole(struct heap *heap, uint64_t whole_bytes)
{
    struct extent *room = extents_find(&heap->free_wholes, whole_bytes);

    return room && room->size_bytes <= whole_bytes + whole_bytes / 8 ? room : NULL;
}

/* Serve or refuse a request, and set `status`. Returns false if it needs a new allocation. */
static bool heap_try(struct heap *heap, struct heap_request *request, gpuc_status *status)
{
    uint64_t whole_bytes = request_whole_bytes(heap, request);
    uint64_t block_bytes =
        request->whole ? whole_bytes : round_up(request->size_bytes, IR_BUFFER_ALIGN);
    uint64_t most_bytes =
        request->quota && !request->exact ? quota_left(request->quota, RESOURCE_DEVICE_BYTES) : 0;

    *status = request->quota
                  ? quota_check(request->quota, RESOURCE_DEVICE_BYTES, block_bytes, request->err)
                  : GPUC_OK;
    request->found_no_room = *status != GPUC_OK;
    if (*status != GPUC_OK)
        return true;

    struct extent *room =
        request_is_small(heap, request) ? extents_find(&heap->free_in_slabs, block_bytes) : NULL;
    if (!room && !(room = heap_find_whole(heap, whole_bytes)))
        return false;
    if (request->whole && room->size_bytes > max_u64(most_bytes, block_bytes))
        return false;

    struct block *block =
        block_new(room, room->offset, request->whole ? room->size_bytes : block_bytes);
    if (block)
        hold_own(request->hold, block, request->quota);
    else
        *status = error_no_memory(request->err);
    return true;
}

static gpuc_status heap_refuse(const struct heap *heap, struct heap_request *request)
{
    request->found_no_room = true;
    return error_set(request->err, GPUC_E_NO_MEMORY,
                     "out of device memory: %s is needed, and %s of %s is taken",
                     size_text(request->size_bytes).text, size_text(heap->reserved_bytes).text,
                     size_text(heap->limit_bytes).text);
}

/* Start the slow call that the first waiting request needs, or refuse the request. */
static gpuc_status heap_grow(struct heap *heap, struct heap_request *request)
{
    uint64_t room_bytes = heap->limit_bytes - min_u64(heap->reserved_bytes, heap->limit_bytes);
    uint64_t least_bytes = request_whole_bytes(heap, request);
    bool slab = request_is_small(heap, request);
    uint64_t wanted_bytes = slab && !request->driver_refused ? heap->slab_bytes : least_bytes;
    bool full = heap_descriptors_left(heap) == 0;

    /* At a limit, first give back what is idle. The request is tried again afterwards. */
    if ((wanted_bytes > room_bytes || full) && recycler_retire_all(&heap->recycler)) {
        recycler_start_call(&heap->recycler, NULL);
        return GPUC_OK;
    }
    if (least_bytes > room_bytes)
        return heap_refuse(heap, request);
    if (full)
        return error_set(request->err, GPUC_E_LIMIT,
                         "the descriptor store is full, with %zu allocations", heap->n_allocations);

    struct allocation *allocation = calloc(1, sizeof *allocation);
    if (!allocation)
        return error_no_memory(request->err);
    allocation->id = ++heap->last_id;
    allocation->kind = slab ? ALLOCATION_SLAB : ALLOCATION_WHOLE;
    allocation->memory.size_bytes =
        min_u64(wanted_bytes, room_bytes - room_bytes % heap->backend->granularity_bytes);
    recycler_start_call(&heap->recycler, &allocation->recyclable);
    return GPUC_OK;
}

static void heap_finish(struct heap *heap, struct heap_request *request, gpuc_status status)
{
    TAILQ_REMOVE(&heap->waiting, request, link);
    if (request->done)
        request->done(request, status);
}

/* Serve the waiting requests in order, until one of them needs a slow call. */
static void heap_advance(struct recycler *recycler)
{
    struct heap *heap = HEAP_OF(recycler);
    struct heap_request *request;

    while (!recycler->busy && (request = TAILQ_FIRST(&heap->waiting))) {
        gpuc_status status;

        if (request->span) {
            request->span->recyclable.kind = ITEM_SPAN;
            recycler_start_call(recycler, &request->span->recyclable);
        } else if (request == &heap->ahead) {
            if (heap_find_whole(heap, request->size_bytes) || heap_grow(heap, request) != GPUC_OK)
                heap_finish(heap, request, GPUC_OK);
        } else if (request->trims) {
            if (recycler_retire_all(recycler))
                recycler_start_call(recycler, NULL);
            else
                heap_finish(heap, request, GPUC_OK);
        } else if (heap_try(heap, request, &status) ||
                   (status = heap_grow(heap, request)) != GPUC_OK) {
            heap_finish(heap, request, status);
        }
    }
    recycler_sweep(recycler);
}

void heap_acquire(struct heap *heap, struct heap_request *request)
{
    gpuc_status status = GPUC_OK;

    if (request->size_bytes > heap->limit_bytes) {
        request->done(request, heap_refuse(heap, request));
    } else if (!request->span && !request->trims &&
               (request->size_bytes == 0 || heap_try(heap, request, &status))) {
        request->done(request, status);
    } else {
        TAILQ_INSERT_TAIL(&heap->waiting, request, link);
        heap_advance(&heap->recycler);
    }
}

void heap_make_ahead(struct heap *heap, uint64_t size_bytes)
{
    size_bytes = round_up(size_bytes, heap->backend->granularity_bytes);
    if (size_bytes <= heap_small_bytes(heap) || !TAILQ_EMPTY(&heap->waiting) ||
        heap->reserved_bytes + size_bytes > heap->limit_bytes)
        return;

    heap->ahead = (struct heap_request){ size_bytes, .err = &heap->ahead_error };
    TAILQ_INSERT_TAIL(&heap->waiting, &heap->ahead, link);
    heap_advance(&heap->recycler);
}

/* The recycler's operations */

/* The descriptor is stored before any commit can name the allocation. */
static gpuc_status heap_create(struct recycler *recycler, struct recyclable *item,
                               struct error *err)
{
    struct heap *heap = HEAP_OF(recycler);
    if (item->kind == ITEM_SPAN)
        return span_open(SPAN_OF(item), heap->backend, err);

    struct allocation *allocation = ALLOCATION_OF(item);
    gpuc_status st = heap->backend->ops->alloc(heap->backend, &allocation->memory, err);
    if (st != GPUC_OK)
        return st;

    st = supervisor_store(heap->supervisor, allocation_name(allocation->id).text,
                          allocation->memory.fd, err);
    if (st != GPUC_OK)
        allocation_close(allocation, heap->backend);
    return st;
}

/* The allocation was made for the first waiting request, which heap_advance will now try again. */
static void heap_created(struct recycler *recycler, struct recyclable *item,
                         const struct error *failure)
{
    struct heap *heap = HEAP_OF(recycler);
    struct heap_request *request = TAILQ_FIRST(&heap->waiting);

    if (item->kind == ITEM_SPAN) {
        if (failure)
            *request->err = *failure;
        heap_finish(heap, request, failure ? failure->code : GPUC_OK);
        return;
    }

    struct allocation *allocation = ALLOCATION_OF(item);
    if (!failure) {
        if (!heap_adopt(heap, allocation))
            heap_finish(heap, request, error_no_memory(request->err));
        return;
    }

    /*
     * Other programs share the card, so it can fill before the heap's limit is reached. Another try
     * may succeed once the idle allocations have gone, or if it asks for less than a slab.
     */
    bool worth_retrying = recycler_retire_all(recycler) ||
                          allocation->memory.size_bytes > request_whole_bytes(heap, request);
    free(allocation);
    if (failure->code == GPUC_E_NO_MEMORY && worth_retrying) {
        request->driver_refused = true;
    } else {
        *request->err = *failure;
        request->found_no_room = failure->code == GPUC_E_NO_MEMORY;
        heap_finish(heap, request, failure->code);
    }
}

static void heap_retiring(struct recyclable *item)
{
    struct allocation *allocation = ALLOCATION_OF(item);

    if (allocation_is_usable_slab(allocation)) {
        LIST_REMOVE(allocation, slab_link);
        allocation->heap->hole_bytes -= allocation->memory.size_bytes;
    }
    region_deinit(&allocation->region);
}

static void heap_destroy(struct recycler *recycler, struct recyclable *item)
{
    struct heap *heap = HEAP_OF(recycler);

    if (item->kind == ITEM_SPAN) {
        span_close(SPAN_OF(item), heap->backend);
        return;
    }
    allocation_close(ALLOCATION_OF(item), heap->backend);
    if (!heap->closing)
        supervisor_forget(heap->supervisor, allocation_name(ALLOCATION_OF(item)->id).text);
}

static void heap_destroyed(struct recycler *recycler, struct recyclable *item)
{
    if (item->kind == ITEM_SPAN) {
        free(SPAN_OF(item));
        return;
    }
    HEAP_OF(recycler)->reserved_bytes -= ALLOCATION_OF(item)->memory.size_bytes;
    HEAP_OF(recycler)->n_allocations--;
    free(ALLOCATION_OF(item));
}

static const struct recycler_ops heap_ops = {
    .idle_ms = IDLE_MS,
    .create = heap_create,
    .created = heap_created,
    .retiring = heap_retiring,
    .destroy = heap_destroy,
    .destroyed = heap_destroyed,
    .advance = heap_advance,
};

void heap_init(struct heap *heap, struct device *device, struct supervisor *supervisor,
               uint64_t limit_bytes)
{
    size_t budget = supervisor_store_budget(supervisor);

    *heap = (struct heap){
        .backend = device->backend,
        .supervisor = supervisor,
        .limit_bytes = min_u64(limit_bytes, device->backend->total_bytes),
        .allocation_limit = budget ? budget - 1 : DEFAULT_ALLOCATION_LIMIT, /* Less the catalog. */
    };
    TAILQ_INIT(&heap->waiting);
    TAILQ_INIT(&heap->exposures.leftovers);
    recycler_init(&heap->recycler, &heap_ops, device);

    /* Even a device full of the smallest whole allocations must take only half the descriptors. */
    uint64_t smallest_whole_bytes = heap->limit_bytes / max_u64(heap->allocation_limit / 2, 1);
    uint64_t slab_bytes = max_u64(smallest_whole_bytes * MIN_BLOCKS_PER_SLAB,
                                  min_u64(SMALL_SLAB_BYTES, heap->limit_bytes / 8));
    heap->least_piece_bytes = round_up(smallest_whole_bytes, heap->backend->granularity_bytes);
    heap->exposures.small_bytes = heap->least_piece_bytes;
    heap->slab_bytes = round_up(max_u64(slab_bytes, 1), heap->backend->granularity_bytes);
}

void heap_deinit(struct heap *heap)
{
    heap->closing = true;
    recycler_deinit(&heap->recycler);
    assert(heap->n_allocations == 0);
}
