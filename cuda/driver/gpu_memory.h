/*
 * Device memory that can be exported as a descriptor, and pinned host memory. These are the slow
 * entries of backend/backend.h, which describes each. Workers, several at a time.
 */
#pragma once

#include "driver/driver.h"

gpuc_status gpu_memory_granularity(struct driver *cu, uint64_t *granularity_bytes,
                                   struct error *err);

gpuc_status gpu_memory_create(struct driver *cu, struct memory *memory, struct error *err);
gpuc_status gpu_memory_import(struct driver *cu, struct memory *memory, struct error *err);
void gpu_memory_unmap(struct driver *cu, struct memory *memory);

gpuc_status gpu_memory_reserve(struct driver *cu, uint64_t size_bytes, uint64_t alignment_bytes,
                               uint64_t *address, struct error *err);
void gpu_memory_unreserve(struct driver *cu, uint64_t address, uint64_t size_bytes);
gpuc_status gpu_memory_map_at(struct driver *cu, uint64_t address, const struct memory *memory,
                              struct error *err);
void gpu_memory_unmap_at(struct driver *cu, uint64_t address, uint64_t size_bytes);

gpuc_status gpu_memory_pin(struct driver *cu, void *host, size_t size, uint64_t *address,
                           struct error *err);
void gpu_memory_unpin(struct driver *cu, void *host);
