#include "store/memory/pool.h"

#include <assert.h>
#include <stdlib.h>
#include <unistd.h>

#include "wire/limits.h"
#include "wire/text.h"

enum {
    IDLE_MS = 30000,
    RESERVE_BYTES = 3 * WIRE_STAGING_BYTES,
};

#define POOL_OF(pointer) CONTAINER_OF(pointer, struct pool, recycler)
#define SEGMENT_OF(item) CONTAINER_OF(item, struct segment, recyclable)

/* Serving a request from the idle segments */

/* The sizes of segment that would suit a request. A new one is made with `least_bytes`. */
struct segment_fit {
    uint64_t least_bytes, most_bytes;
};

/* Check the request against the limits, and fit it to the room that they leave. */
static gpuc_status pool_fit(const struct pool *pool, const struct pool_request *request,
                            struct segment_fit *fit)
{
    uint64_t page_bytes = pool->page_bytes;
    uint64_t free_bytes = pool->limit_bytes - pool->lent_bytes;
    uint64_t need_bytes = request->min_bytes ? request->min_bytes : request->size_bytes;

    if (need_bytes > free_bytes || pool->n_lent == POOL_MAX_SEGMENTS)
        return error_set(request->err, GPUC_E_NO_MEMORY,
                         "out of pinned memory: %s is needed, and %s of %s is lent in %zu buffers",
                         size_text(need_bytes).text, size_text(pool->lent_bytes).text,
                         size_text(pool->limit_bytes).text, pool->n_lent);

    gpuc_status st = quota_check(request->quota, RESOURCE_PINNED_BYTES,
                                 round_up(need_bytes, page_bytes), request->err);
    if (st == GPUC_OK)
        st = quota_check(request->quota, RESOURCE_BUFFERS, 1, request->err);
    if (st != GPUC_OK)
        return st;

    uint64_t left_bytes = min_u64(free_bytes, quota_left(request->quota, RESOURCE_PINNED_BYTES)) /
                          page_bytes * page_bytes;
    fit->least_bytes = round_up(min_u64(request->size_bytes, left_bytes), page_bytes);
    fit->most_bytes = max_u64(fit->least_bytes + fit->least_bytes / 8,
                              request->min_bytes ? WIRE_STAGING_BYTES : 0);
    fit->most_bytes = min_u64(fit->most_bytes, left_bytes);
    return GPUC_OK;
}

/* Prefers the one that the client has mapped, and then the one that its user returned last. */
static struct segment *pool_find_idle(struct pool *pool, const struct pool_request *request,
                                      struct segment_fit fit)
{
    struct segment *own = NULL, *fresh = NULL;
    struct recyclable *item;

    TAILQ_FOREACH_REVERSE(item, &pool->recycler.idle, recyclable_list, link) {
        struct segment *segment = SEGMENT_OF(item);

        if (segment->size_bytes < fit.least_bytes || segment->size_bytes > fit.most_bytes)
            continue;
        if (segment->quota == request->quota && segment->id == request->mapped_id)
            return segment;
        if (segment->quota == request->quota && !own)
            own = segment;
        if (!segment->quota)
            fresh = segment;
    }
    return own ? own : fresh;
}

/* Serve or refuse a request, and set `status`. Returns false if it needs a new segment of `fit`. */
static bool pool_try(struct pool *pool, struct pool_request *request, struct segment_fit *fit,
                     gpuc_status *status)
{
    *status = pool_fit(pool, request, fit);
    if (*status != GPUC_OK)
        return true;

    struct segment *segment = pool_find_idle(pool, request, *fit);
    if (!segment)
        return false;

    recycler_reuse(&pool->recycler, &segment->recyclable);
    segment->quota = request->quota;
    segment->quota->used[RESOURCE_PINNED_BYTES] += segment->size_bytes;
    segment->quota->used[RESOURCE_BUFFERS]++;
    pool->lent_bytes += segment->size_bytes;
    pool->n_lent++;
    pool->fills_reserve = true;
    *request->segment = segment;
    return true;
}

/* Making new segments */

/* Retire idle segments, keeping the latest ones, until a new one fits within the limits. */
static void pool_make_room(struct pool *pool, uint64_t size_bytes)
{
    uint64_t room_bytes = pool->limit_bytes - pool->lent_bytes - size_bytes;
    size_t room_segments = POOL_MAX_SEGMENTS - pool->n_lent - 1;
    struct recyclable *item, *older;

    TAILQ_FOREACH_REVERSE_SAFE(item, &pool->recycler.idle, recyclable_list, link, older) {
        if (SEGMENT_OF(item)->size_bytes <= room_bytes && room_segments) {
            room_bytes -= SEGMENT_OF(item)->size_bytes;
            room_segments--;
        } else {
            recycler_retire(&pool->recycler, item);
        }
    }
}

/* Start to make a segment for `request`, or for the reserve. False if host memory runs out. */
static bool pool_grow(struct pool *pool, uint64_t size_bytes, struct pool_request *request)
{
    struct segment *segment = malloc(sizeof *segment);
    if (!segment)
        return false;

    *segment = (struct segment){ .id = ++pool->last_id, .size_bytes = size_bytes };
    pool->creating_for = request;
    recycler_start_call(&pool->recycler, &segment->recyclable);
    return true;
}

/* If the reserve is short, and the limits allow it, start to make one more segment for it. */
static void pool_grow_reserve(struct pool *pool)
{
    uint64_t size_bytes = min_u64(WIRE_STAGING_BYTES, pool->limit_bytes - pool->pinned_bytes);
    uint64_t fresh_bytes = 0;
    struct recyclable *item;

    TAILQ_FOREACH(item, &pool->recycler.idle, link)
        fresh_bytes += SEGMENT_OF(item)->quota ? 0 : SEGMENT_OF(item)->size_bytes;
    if (fresh_bytes < RESERVE_BYTES && size_bytes && pool->n_segments < POOL_MAX_SEGMENTS)
        pool_grow(pool, size_bytes, NULL);
}

/* Loans */

static void pool_finish(struct pool *pool, struct pool_request *request, gpuc_status status)
{
    TAILQ_REMOVE(&pool->waiting, request, link);
    request->done(request, status);
}

/* Serve the waiting requests in order, until one needs a slow call. The reserve comes last. */
static void pool_advance(struct recycler *recycler)
{
    struct pool *pool = POOL_OF(recycler);
    struct pool_request *request;

    while (!recycler->busy && (request = TAILQ_FIRST(&pool->waiting))) {
        struct segment_fit fit;
        gpuc_status status;

        if (pool_try(pool, request, &fit, &status)) {
            pool_finish(pool, request, status);
            continue;
        }
        pool_make_room(pool, fit.least_bytes);
        if (!pool_grow(pool, fit.least_bytes, request))
            pool_finish(pool, request, error_no_memory(request->err));
    }
    if (recycler_sweep(recycler) && pool->fills_reserve)
        pool_grow_reserve(pool);
}

void pool_lend(struct pool *pool, struct pool_request *request)
{
    struct segment_fit fit;
    gpuc_status status;

    if (pool_try(pool, request, &fit, &status))
        request->done(request, status);
    else
        TAILQ_INSERT_TAIL(&pool->waiting, request, link);
    pool_advance(&pool->recycler);
}

void pool_return(struct pool *pool, struct segment *segment, bool released)
{
    pool->lent_bytes -= segment->size_bytes;
    pool->n_lent--;
    segment->quota->used[RESOURCE_PINNED_BYTES] -= segment->size_bytes;
    segment->quota->used[RESOURCE_BUFFERS]--;
    segment->abandoned = !released;
    if (released)
        recycler_keep(&pool->recycler, &segment->recyclable, true);
    else
        recycler_discard(&pool->recycler, &segment->recyclable);
    pool_advance(&pool->recycler);
}

void pool_fill_reserve(struct pool *pool)
{
    pool->fills_reserve = true;
    pool_advance(&pool->recycler);
}

/* The recycler's operations */

static gpuc_status pool_create(struct recycler *recycler, struct recyclable *item,
                               struct error *err)
{
    return segment_create(SEGMENT_OF(item), POOL_OF(recycler)->backend, &recycler->call.progress,
                          err);
}

/* A fresh segment does not expire. If a request is waiting for it, pool_advance lends it next. */
static void pool_created(struct recycler *recycler, struct recyclable *item,
                         const struct error *failure)
{
    struct pool *pool = POOL_OF(recycler);

    if (!failure) {
        pool->pinned_bytes += SEGMENT_OF(item)->size_bytes;
        pool->n_segments++;
        recycler_keep(recycler, item, false);
        return;
    }
    free(SEGMENT_OF(item));
    pool->fills_reserve = false;
    if (pool->creating_for) {
        *pool->creating_for->err = *failure;
        pool_finish(pool, pool->creating_for, failure->code);
    }
}

static void pool_destroy(struct recycler *recycler, struct recyclable *item)
{
    segment_destroy(SEGMENT_OF(item), POOL_OF(recycler)->backend);
}

static void pool_destroyed(struct recycler *recycler, struct recyclable *item)
{
    POOL_OF(recycler)->pinned_bytes -= SEGMENT_OF(item)->size_bytes;
    POOL_OF(recycler)->n_segments--;
    free(SEGMENT_OF(item));
}

static const struct recycler_ops pool_ops = {
    .idle_ms = IDLE_MS,
    .create = pool_create,
    .created = pool_created,
    .destroy = pool_destroy,
    .destroyed = pool_destroyed,
    .advance = pool_advance,
};

void pool_init(struct pool *pool, struct device *device, uint64_t limit_bytes)
{
    uint64_t page_bytes = (uint64_t)sysconf(_SC_PAGESIZE);

    *pool = (struct pool){
        .backend = device->backend,
        .limit_bytes = limit_bytes / page_bytes * page_bytes,
        .page_bytes = page_bytes,
    };
    TAILQ_INIT(&pool->waiting);
    recycler_init(&pool->recycler, &pool_ops, device);
}

void pool_deinit(struct pool *pool)
{
    recycler_deinit(&pool->recycler);
    assert(pool->n_segments == 0);
}
