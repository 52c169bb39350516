#include "store/base/quota.h"

#include <inttypes.h>
#include <stdlib.h>

#include "wire/text.h"

static int quota_compare(const struct quota *a, const struct quota *b)
{
    return compare_u64(a->uid, b->uid);
}

TREE_DEFINE(quota_tree, quota, node, quota_compare)

void quotas_deinit(struct quotas *quotas)
{
    struct quota *quota, *next;

    RB_FOREACH_SAFE(quota, quota_tree, &quotas->by_uid, next) {
        RB_REMOVE(quota_tree, &quotas->by_uid, quota);
        free(quota);
    }
}

struct quota *quotas_get(struct quotas *quotas, uid_t uid)
{
    struct quota blank = { .uid = uid, .limits = quotas->limits, .all = quotas };
    struct quota *quota = RB_FIND(quota_tree, &quotas->by_uid, &blank);
    if (quota)
        return quota;

    quota = malloc(sizeof *quota);
    if (quota) {
        *quota = blank;
        TAILQ_INIT(&quota->movable);
        RB_INSERT(quota_tree, &quotas->by_uid, quota);
    }
    return quota;
}

struct quota *quotas_next(struct quotas *quotas, struct quota *quota)
{
    return quota ? RB_NEXT(quota_tree, NULL, quota) : RB_MIN(quota_tree, &quotas->by_uid);
}

uint64_t quota_left(const struct quota *quota, enum resource resource)
{
    return quota->limits[resource] - min_u64(quota->used[resource], quota->limits[resource]);
}

gpuc_status quota_check(const struct quota *quota, enum resource resource, uint64_t amount,
                        struct error *err)
{
    static const char *const nouns[RESOURCE_COUNT] = {
        [RESOURCE_DEVICE_BYTES] = "device memory",
        [RESOURCE_PINNED_BYTES] = "pinned memory",
        [RESOURCE_BUFFERS] = "pinned buffers",
        [RESOURCE_MAPPED] = "mapped vectors; unmap, replace or remove some, or use map_prefix",
        [RESOURCE_NAMES] = "names",
        [RESOURCE_CONNECTIONS] = "connections",
        [RESOURCE_DESCRIPTORS] = "descriptors; remove some mapped or temporary vectors",
        [RESOURCE_HOST_BYTES] = "the host tier",
    };
    uint64_t used = quota->used[resource];
    uint64_t limit = quota->limits[resource];

    if (used <= limit && amount <= limit - used)
        return GPUC_OK;
    if (resource != RESOURCE_DEVICE_BYTES && resource != RESOURCE_PINNED_BYTES &&
        resource != RESOURCE_HOST_BYTES)
        return error_set(err, GPUC_E_QUOTA, "user %u is at the limit of %" PRIu64 " %s", quota->uid,
                         limit, nouns[resource]);
    return error_set(err, GPUC_E_QUOTA,
                     "user %u holds %s of %s, and %s more would pass the limit of %s", quota->uid,
                     size_text(used).text, nouns[resource], size_text(amount).text,
                     size_text(limit).text);
}
