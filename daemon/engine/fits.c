#include "engine/fits.h"

#include "engine/attempt.h"
#include "engine/leftovers.h"
#include "store/spares.h"
#include "wire/text.h"

/* What a limit would leave, once `freed_bytes` of those in use had been given back. */
static uint64_t left_bytes(uint64_t limit_bytes, uint64_t used_bytes, uint64_t freed_bytes)
{
    used_bytes -= min_u64(freed_bytes, used_bytes);
    return limit_bytes - min_u64(used_bytes, limit_bytes);
}

/* The most that could be evicted: to the host, of which `host_bytes` may be had, or to the disk. */
static uint64_t evictable_bytes(const struct store *store, uint64_t host_bytes)
{
    if (!store->host.limit_bytes)
        return 0;
    return min_u64(host_room_bytes(&store->host), host_bytes) + store->durable_bytes;
}

static gpuc_status device_check(struct task *task, uint64_t size_bytes, uint64_t freed_bytes)
{
    const struct store *store = task_store(task);
    uint64_t room_bytes = left_bytes(store->heap.limit_bytes, store->heap.used_bytes, freed_bytes);
    uint64_t beyond_bytes = evictable_bytes(store, UINT64_MAX);

    if (size_bytes <= room_bytes + beyond_bytes)
        return GPUC_OK;
    error_set(task->err, GPUC_E_NO_MEMORY,
              "out of device memory: %s is needed in all, and %s of %s is free",
              size_text(size_bytes).text, size_text(room_bytes).text,
              size_text(store->heap.limit_bytes).text);
    if (!store->host.limit_bytes)
        return error_set(task->err, GPUC_E_NO_MEMORY,
                         "%s; remove some vectors, or give gpustaged a --spill-limit",
                         task->err->message);
    return error_set(task->err, GPUC_E_NO_MEMORY,
                     "%s, with room to evict %s; remove some vectors, or raise --spill-limit",
                     task->err->message, size_text(beyond_bytes).text);
}

static gpuc_status user_check(struct task *task, uint64_t size_bytes, uint64_t freed_bytes)
{
    const struct quota *user = task->caller->quota;
    uint64_t limit_bytes = user->limits[RESOURCE_DEVICE_BYTES];
    uint64_t room_bytes = left_bytes(limit_bytes, user->used[RESOURCE_DEVICE_BYTES], freed_bytes);
    uint64_t beyond_bytes =
        evictable_bytes(task_store(task), quota_left(user, RESOURCE_HOST_BYTES));

    if (size_bytes - min_u64(beyond_bytes, size_bytes) <= room_bytes)
        return GPUC_OK;
    return error_set(task->err, GPUC_E_QUOTA,
                     "%s of device memory is needed in all, and user %u has %s left of the limit "
                     "of %s; remove some vectors, or raise --user-limit",
                     size_text(size_bytes).text, user->uid, size_text(room_bytes).text,
                     size_text(limit_bytes).text);
}

gpuc_status fits_check(struct task *task, uint64_t size_bytes)
{
    struct store *store = task_store(task);
    uint64_t freed_bytes = others_memory_bytes(task->attempt) +
                           spares_survey(store, NULL).total_bytes +
                           leftovers_waste_bytes(&store->heap, NULL);

    gpuc_status st = device_check(task, size_bytes, freed_bytes);
    return st == GPUC_OK ? user_check(task, size_bytes, freed_bytes) : st;
}
