/* What each user holds, and the limits, which are the same for every user. Loop thread. */
#pragma once

#include <bsd/sys/queue.h>
#include <sys/types.h>

#include "store/base/tree.h"
#include "wire/error.h"

enum resource {
    RESOURCE_DEVICE_BYTES,
    RESOURCE_PINNED_BYTES,
    RESOURCE_BUFFERS,
    RESOURCE_MAPPED, /* Vectors and packs that a client may have mapped now. */
    RESOURCE_NAMES,
    RESOURCE_CONNECTIONS,
    RESOURCE_DESCRIPTORS, /* See descriptors.h. */
    RESOURCE_HOST_BYTES,  /* Of what is away from the device. Clean copies are free. */
    RESOURCE_COUNT
};

/* What a user's device memory is used for. */
enum block_role {
    BLOCK_LOOSE,   /* It has no name: a request or a reader holds it. */
    BLOCK_FIXED,   /* A vector that has to stay on the device. */
    BLOCK_MOVABLE, /* Any other vector, or a parked block. */
    BLOCK_ROLE_COUNT
};

/* One user's account. Whatever is charged adds itself to `used`, and subtracts that when freed. */
struct quota {
    uid_t uid;
    uint64_t used[RESOURCE_COUNT];
    uint64_t device_bytes[BLOCK_ROLE_COUNT];
    TAILQ_HEAD(, block) movable; /* The least recently used first. */
    size_t n_patches;            /* Of its readers; see engine/patches.c. */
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
