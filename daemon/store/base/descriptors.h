/*
 * The supervisor keeps only so many descriptors, and all that must outlive the daemon takes one.
 * Half of them are enough for the heap to fill the device. The other half is for what a client can
 * ask for at will, such as mapped vectors and lifelines, and is charged to its user. Loop thread.
 */
#pragma once

#include <stdbool.h>

#include "store/base/quota.h"

/* Set the limits, for a descriptor store with room for `budget`. */
void descriptors_init(struct quotas *quotas, size_t budget);

/* Refuse if one more would pass the user's cap, or the half that all users share. */
gpuc_status descriptor_check(const struct quota *quota, struct error *err);
bool descriptor_is_left(const struct quota *quota); /* Whether that check would pass. */

/* Charge for one, and refund it. Neither checks a limit. */
void descriptor_take(struct quota *quota);
void descriptor_give(struct quota *quota);
