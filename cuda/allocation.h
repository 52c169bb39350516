/* Device memory behind descriptors, and pinned host memory. As backend.h says of each. Workers. */
#pragma once

#include "driver.h"

gpuc_status allocation_granularity(struct driver *cu, uint64_t *granularity_bytes,
                                   struct error *err);

gpuc_status allocation_create(struct driver *cu, struct memory *memory, struct error *err);
gpuc_status allocation_import(struct driver *cu, struct memory *memory, struct error *err);
void allocation_unmap(struct driver *cu, struct memory *memory);

gpuc_status allocation_pin(struct driver *cu, void *host, size_t size, uint64_t *address,
                           struct error *err);
void allocation_unpin(struct driver *cu, void *host);
