/*
 * Which vectors have spare capacity to give up, and what that would take. The spare bytes end a
 * vector's last piece, and no part of an allocation can be freed by itself. So giving them up takes
 * a smaller piece, and room for that. engine/spare.h does the work. Loop thread.
 */
#pragma once

#include "store/store.h"

/* How much the vector could give back, and the size of the last piece that it would then have. */
uint64_t spare_freeable_bytes(const struct heap *heap, const struct vector *vector);
uint64_t spare_fitted_bytes(const struct heap *heap, const struct vector *vector);

struct spare_survey {
    uint64_t total_bytes;
    struct vector *best; /* It frees the most of those that there is room for, or is NULL. */
};

/* Of one user's vectors, or for NULL everyone's. */
struct spare_survey spares_survey(struct store *store, const struct quota *owner);

/* A vector that has room to give up its spare now, and would not after a block of this size. */
struct vector *spares_find_at_risk(struct store *store, uint64_t size_bytes);
