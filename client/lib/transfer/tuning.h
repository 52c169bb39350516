/* Chooses how a transfer's copies use the caches. Runs on the thread that uses the connection. */
#pragma once

#include <stdint.h>

#include "lib/transfer/memory.h"

/* Describes a transfer between ordinary memory and a staging buffer. */
struct workload {
    uint64_t size_bytes;
    uint64_t staging_bytes; /* The largest staging buffer that it can borrow. */
    unsigned n_threads;
    uint64_t n_copying; /* How many clients are at such work, perhaps this one among them. */
};

/* The expected rate of a long upload each way, in any one unit. 0 until that way is tried. */
struct tuning {
    double streamed_rate, cached_rate;
};

/* How much of that staging buffer an upload should use. */
uint64_t tuning_staging_bytes(struct workload work);

struct caching tuning_for_download(struct workload work);
struct caching tuning_for_upload(const struct tuning *tuning, struct workload work);

/* Record the steady rate that an upload reached. */
void tuning_learn(struct tuning *tuning, struct workload work, struct caching used, double rate);
