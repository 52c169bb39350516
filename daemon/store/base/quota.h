/* What each user holds, and the limits, which are the same for every user. Loop thread. */
#pragma once

#include <sys/types.h>

#include "store/base/tree.h"
#include "wire/error.h"

enum resource {
    RESOURCE_DEVICE_BYTES,
    RESOURCE_PINNED_BYTES,
    RESOURCE_BUFFERS,
    RESOURCE_MAPPED, /* Vectors that have ever been mapped, and so have an allocation each. */
    RESOURCE_NAMES,
    RESOURCE_CONNECTIONS,
    RESOURCE_DESCRIPTORS, /* See descriptors.h. */
    RESOURCE_COUNT
};

/* One user's account. Whatever is charged adds itself to `used`, and subtracts that when freed. */
struct quota {
    uid_t uid;
    uint64_t used[RESOURCE_COUNT];
    size_t n_patches; /* Of its readers; see engine/patches.c. */
    const uint64_t *limits;
    struct quotas *all;
    RB_ENTRY(quota) node;
};

struct quotas {
    uint64_t limits[RESOURCE_COUNT];        /* UINT64_MAX for none. */
    size_t n_descriptors, descriptor_limit; /* For all users together. */
    RB_HEAD(quota_tree, quota) by_uid;
};

void quotas_deinit(struct quotas *quotas);

/* A user's quota is made when first asked for, and then kept. NULL if memory runs out. */
struct quota *quotas_get(struct quotas *quotas, uid_t uid);

/* The quota after `quota` in order of uid, or for NULL the first. */
struct quota *quotas_next(struct quotas *quotas, struct quota *quota);

uint64_t quota_left(const struct quota *quota, enum resource resource);

/* Refuse if `amount` more would pass the limit. Charges nothing. */
gpuc_status quota_check(const struct quota *quota, enum resource resource, uint64_t amount,
                        struct error *err);
