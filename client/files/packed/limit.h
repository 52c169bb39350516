/* How far a compressed file may expand, so that a small one cannot fill the disk. Any thread. */
#pragma once

#include "wire/error.h"

enum { PACKED_FREE_BYTES = 256 << 20, PACKED_MOST_RATIO = 100 };

static inline gpuc_status packed_check_size(uint64_t packed_bytes, uint64_t unpacked_bytes,
                                            struct error *err)
{
    if (unpacked_bytes <= PACKED_FREE_BYTES ||
        (unpacked_bytes - PACKED_FREE_BYTES) / PACKED_MOST_RATIO <= packed_bytes)
        return GPUC_OK;
    return error_set(
        err, GPUC_E_LIMIT,
        "it expands to over %d MiB plus %d times its size; if you trust it, unpack it first",
        PACKED_FREE_BYTES >> 20, PACKED_MOST_RATIO);
}
