/* Chooses how a transfer's copies use the caches. Runs on the thread that uses the connection. */
#include "lib/transfer/tuning.h"

#include <math.h>

#include "wire/util.h"

enum {
    MANY_THREADS = 12, /* With so many, slower copies still keep PCIe full. */
    CROWD_CLIENTS = 3,
    CROWD_STAGING_BYTES = 4 << 20,
    LONG_UPLOAD_BYTES = 256 << 20,
    DEMOTED_MIN_BYTES = 1 << 20,
    CACHED_MAX_BYTES = 8 << 20, /* A download up to this size is left in the caches. */
};

/*
 * After each upload, the expected rate of the other way grows by this factor, and is raised to at
 * least this share of the measured one. So the slower way is tried again within 20 uploads.
 */
static const double credit_growth = 1.02, least_credit = 0.7;

/*
 * The device writes at half its rate to cache lines that a core still holds. A download that fills
 * the whole staging buffer pushes its own lines out of the cores. A shorter one would leave them
 * there to slow the next, so it demotes them.
 */
struct caching tuning_for_download(struct workload work)
{
    return (struct caching){
        .streams = work.size_bytes > CACHED_MAX_BYTES,
        .prefaults = work.size_bytes > CACHED_MAX_BYTES,
        .demotes = work.size_bytes >= DEMOTED_MIN_BYTES && work.size_bytes < work.staging_bytes &&
                   work.n_threads >= MANY_THREADS,
    };
}

/*
 * Several clients have enough threads between them, and what they lack is the host's memory. So
 * each keeps to a staging buffer that is small enough to stay in the shared cache.
 */
static bool upload_is_in_crowd(struct workload work)
{
    return work.n_copying >= CROWD_CLIENTS;
}

uint64_t tuning_staging_bytes(struct workload work)
{
    return upload_is_in_crowd(work) ? min_u64(work.staging_bytes, CROWD_STAGING_BYTES)
                                    : work.staging_bytes;
}

static bool upload_has_choice(struct workload work)
{
    return !upload_is_in_crowd(work) && work.size_bytes >= LONG_UPLOAD_BYTES &&
           work.n_threads >= MANY_THREADS;
}

/*
 * Streaming is twice as fast for a thread, but it competes with PCIe for memory. Plain stores
 * are quicker if the staging buffer stays in the shared cache, and that depends on what else the
 * machine is doing. Mixing the two is slower than either, so each upload keeps to one.
 */
struct caching tuning_for_upload(const struct tuning *tuning, struct workload work)
{
    bool is_untried = tuning->streamed_rate > 0 && tuning->cached_rate == 0;
    bool is_cached = is_untried || tuning->cached_rate > tuning->streamed_rate;

    return (struct caching){ .streams = !upload_is_in_crowd(work) &&
                                        !(is_cached && upload_has_choice(work)) };
}

void tuning_learn(struct tuning *tuning, struct workload work, struct caching used, double rate)
{
    double *taken = used.streams ? &tuning->streamed_rate : &tuning->cached_rate;
    double *other = used.streams ? &tuning->cached_rate : &tuning->streamed_rate;

    if (!upload_has_choice(work))
        return;
    *taken = rate;
    if (*other > 0)
        *other = fmax(*other * credit_growth, rate * least_credit);
}
