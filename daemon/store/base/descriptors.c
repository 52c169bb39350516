#include "store/base/descriptors.h"

void descriptors_init(struct quotas *quotas, size_t budget)
{
    quotas->descriptor_limit = budget / 2;
    /* One user gets three quarters of that half, and may spend them all on mapped vectors. */
    quotas->limits[RESOURCE_DESCRIPTORS] = quotas->limits[RESOURCE_MAPPED] = budget * 3 / 8;
}

gpuc_status descriptor_check(const struct quota *quota, struct error *err)
{
    if (quota->all->n_descriptors >= quota->all->descriptor_limit)
        return error_set(err, GPUC_E_LIMIT,
                         "users hold all %zu of the descriptors that the daemon has for them; "
                         "remove some mapped or temporary vectors",
                         quota->all->descriptor_limit);
    return quota_check(quota, RESOURCE_DESCRIPTORS, 1, err);
}

bool descriptor_is_left(const struct quota *quota)
{
    return quota->all->n_descriptors < quota->all->descriptor_limit &&
           quota_left(quota, RESOURCE_DESCRIPTORS);
}

void descriptor_take(struct quota *quota)
{
    quota->used[RESOURCE_DESCRIPTORS]++;
    quota->all->n_descriptors++;
}

void descriptor_give(struct quota *quota)
{
    quota->used[RESOURCE_DESCRIPTORS]--;
    quota->all->n_descriptors--;
}
