/*
 * The threads that copy a transfer's pieces. All of them work on the oldest piece, a chunk each, so
 * pieces finish in order and the first is ready early. Only the thread that uses the connection
 * calls these functions.
 */
#pragma once

#include <stdatomic.h>

#include "lib/transfer/io.h"

/* The most jobs that may be in hand, from the oldest that is not done to the newest. */
enum { STAGER_MAX_JOBS = 32 };

struct stager_job {
    struct copy copy;
    atomic_size_t n_chunks_left;
};

struct stager;

/* It starts no thread yet. `n_threads` counts the caller's. NULL if memory runs out. */
struct stager *stager_new(unsigned n_threads, bool polls);

/* Takes NULL. `is_forked` is for a child of fork, which has none of the threads to join. */
void stager_free(struct stager *stager, bool is_forked);

/* Start as many threads as a transfer of this size can use, and forget the last one's failure. */
void stager_prepare(struct stager *stager, uint64_t total_bytes);

/* Let at most `n_threads` copy, the caller's included, until the next stager_prepare. */
void stager_limit(struct stager *stager, unsigned n_threads);

/* Queue a job, which must stay where it is until it is done. */
void stager_give(struct stager *stager, struct stager_job *job);

static inline bool stager_job_is_done(struct stager_job *job)
{
    return atomic_load(&job->n_chunks_left) == 0;
}

/* Copy one chunk on this thread. False if none is left to take. */
bool stager_help(struct stager *stager);

/* Copy within memory, with the threads' help, and wait for that. No other job may be in hand. */
void stager_copy(struct stager *stager, struct copy copy);

/* The first failure. Later chunks are skipped, so ask this before trusting a job that is done. */
gpuc_status stager_status(struct stager *stager, struct error *err);

/* Skip the chunks not yet begun, and wait for the rest of `job`. */
void stager_cancel(struct stager *stager, struct stager_job *job);
