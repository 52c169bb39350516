/*
 * The staging threads.
 *
 * The connection's thread cuts each job into chunks, and puts them in a circular queue. Any thread
 * takes the next chunk by raising a counter, with no lock. A worker that finds none polls for a
 * moment, and then sleeps on a condition variable.
 */
#include "lib/transfer/stager.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>

enum {
    MAX_THREADS = 64,
    CHUNKS_PER_JOB = 16,
    CHUNKS_PER_LONE_JOB = 64, /* With no next job to go on to, threads should end this together. */
    MIN_CHUNK_BYTES = 32 << 10,
    BYTES_PER_THREAD = 128 << 10, /* Less than this is copied before a thread can wake. */
    POLL_NS = 200 * 1000,         /* Long enough for a slot to come free, or for the next call. */
    SPINS_PER_YIELD = 256,
    QUEUE_LENGTH = STAGER_MAX_JOBS * CHUNKS_PER_JOB,
};

struct stager_chunk {
    struct stager_job *job;
    size_t offset_bytes;
    size_t size_bytes;
};

struct stager {
    /* Counts of the chunks ever given and taken. An entry is reused only after its job is done. */
    atomic_size_t n_given;
    atomic_size_t n_taken;
    struct stager_chunk queue[QUEUE_LENGTH];

    atomic_bool skipping; /* After a failure or a cancel, chunks are counted but not copied. */
    atomic_uint n_awake, n_wanted; /* Workers. Any beyond those that are wanted go to sleep. */
    pthread_mutex_t lock;          /* Guards `stopping` and `err`. */
    pthread_cond_t wake;
    bool stopping;
    struct error err;

    bool polls;
    unsigned max_workers;
    unsigned n_workers, n_useful; /* How many have started, and how many this transfer can use. */
    pthread_t workers[MAX_THREADS];
};

static size_t stager_backlog(struct stager *stager)
{
    size_t n_taken = atomic_load(&stager->n_taken);

    return atomic_load(&stager->n_given) - n_taken;
}

static bool stager_needs_worker(struct stager *stager)
{
    return atomic_load(&stager->n_awake) < atomic_load(&stager->n_wanted);
}

/*
 * Wake up to `n_threads` workers, if there is work for them. Each one that wakes then wakes two
 * more, which spares the connection's thread most of the system calls.
 */
static void stager_wake(struct stager *stager, unsigned n_threads)
{
    while (n_threads-- && stager_needs_worker(stager) && stager_backlog(stager) > 1) {
        /* Passing through the lock waits until a worker that is falling asleep has done so. */
        pthread_mutex_lock(&stager->lock);
        pthread_mutex_unlock(&stager->lock);
        pthread_cond_signal(&stager->wake);
    }
}

static void chunk_run(struct stager *stager, struct stager_chunk chunk)
{
    struct copy copy = chunk.job->copy;
    struct error err;

    copy.offset_bytes += chunk.offset_bytes;
    copy.bytes += chunk.offset_bytes;
    copy.size_bytes = chunk.size_bytes;
    if (!atomic_load(&stager->skipping) && copy_run(&copy, &err) != GPUC_OK) {
        pthread_mutex_lock(&stager->lock);
        if (!atomic_exchange(&stager->skipping, true))
            stager->err = err;
        pthread_mutex_unlock(&stager->lock);
    }
    atomic_fetch_sub(&chunk.job->n_chunks_left, 1);
}

bool stager_help(struct stager *stager)
{
    size_t ticket = atomic_load(&stager->n_taken);

    while (ticket != atomic_load(&stager->n_given)) {
        if (atomic_compare_exchange_weak(&stager->n_taken, &ticket, ticket + 1)) {
            chunk_run(stager, stager->queue[ticket % QUEUE_LENGTH]);
            return true;
        }
    }
    return false;
}

/* True as soon as there is a chunk to take. */
static bool worker_poll(struct stager *stager)
{
    for (uint64_t until_ns = clock_now_ns() + POLL_NS; clock_now_ns() < until_ns; sched_yield()) {
        for (unsigned i = 0; i < SPINS_PER_YIELD; i++) {
            if (stager_backlog(stager))
                return true;
            cpu_relax();
        }
    }
    return false;
}

/* False when it is time to stop. */
static bool worker_sleep(struct stager *stager)
{
    pthread_mutex_lock(&stager->lock);
    atomic_fetch_sub(&stager->n_awake, 1);
    while (!stager->stopping && !(stager_backlog(stager) && stager_needs_worker(stager)))
        pthread_cond_wait(&stager->wake, &stager->lock);
    atomic_fetch_add(&stager->n_awake, 1);

    bool goes_on = !stager->stopping;
    pthread_mutex_unlock(&stager->lock);
    stager_wake(stager, 2);
    return goes_on;
}

static void *worker_main(void *context)
{
    struct stager *stager = context;

    pthread_setname_np(pthread_self(), "gpuc-stage");
    atomic_fetch_add(&stager->n_awake, 1);
    for (;;) {
        bool is_wanted = atomic_load(&stager->n_awake) <= atomic_load(&stager->n_wanted);

        if (is_wanted && (stager_help(stager) || (stager->polls && worker_poll(stager))))
            continue;
        if (!worker_sleep(stager))
            return NULL;
    }
}

struct stager *stager_new(unsigned n_threads, bool polls)
{
    struct stager *stager = calloc(1, sizeof *stager);
    if (!stager)
        return NULL;

    stager->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    stager->wake = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    stager->polls = polls;
    stager->max_workers = (unsigned)min_u64(n_threads, MAX_THREADS) - 1;
    return stager;
}

void stager_free(struct stager *stager, bool is_forked)
{
    if (stager && !is_forked) {
        pthread_mutex_lock(&stager->lock);
        stager->stopping = true;
        pthread_cond_broadcast(&stager->wake);
        pthread_mutex_unlock(&stager->lock);
        for (unsigned i = 0; i < stager->n_workers; i++)
            pthread_join(stager->workers[i], NULL);
        pthread_cond_destroy(&stager->wake);
        pthread_mutex_destroy(&stager->lock);
    }
    free(stager);
}

void stager_prepare(struct stager *stager, uint64_t total_bytes)
{
    uint64_t n_workers = min_u64(stager->max_workers, (total_bytes - 1) / BYTES_PER_THREAD);
    sigset_t all, before;

    stager->err.code = GPUC_OK;
    atomic_store(&stager->skipping, false);
    stager->n_useful = (unsigned)n_workers;
    atomic_store(&stager->n_wanted, stager->n_useful);
    if (stager->n_workers >= n_workers)
        return;

    /*
     * Workers start with every signal blocked, since signals are for the program's own threads. If
     * one cannot be started, the copy is only slower.
     */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (stager->n_workers < n_workers &&
           pthread_create(&stager->workers[stager->n_workers], NULL, worker_main, stager) == 0)
        stager->n_workers++;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

void stager_limit(struct stager *stager, unsigned n_threads)
{
    unsigned n_wanted =
        (unsigned)min_u64(min_u64(stager->n_useful, stager->n_workers), n_threads - 1);

    if (atomic_load(&stager->n_wanted) != n_wanted)
        atomic_store(&stager->n_wanted, n_wanted);
}

static void give_in_chunks(struct stager *stager, struct stager_job *job, size_t max_chunks)
{
    size_t size = job->copy.size_bytes;
    size_t step = round_up(size, max_chunks * MIN_CHUNK_BYTES) / max_chunks;
    size_t first = atomic_load(&stager->n_given), n = 0;

    for (size_t at = 0; at < size; at += step)
        stager->queue[(first + n++) % QUEUE_LENGTH] =
            (struct stager_chunk){ job, at, min_u64(step, size - at) };
    atomic_store(&job->n_chunks_left, n);
    atomic_store(&stager->n_given, first + n);
    stager_wake(stager, 1);
}

void stager_give(struct stager *stager, struct stager_job *job)
{
    give_in_chunks(stager, job, CHUNKS_PER_JOB);
}

void stager_copy(struct stager *stager, struct copy copy)
{
    struct stager_job job = { copy };

    give_in_chunks(stager, &job, CHUNKS_PER_LONE_JOB);
    for (unsigned n_spins = 0; !stager_job_is_done(&job);) {
        if (stager_help(stager))
            continue;
        if (++n_spins % SPINS_PER_YIELD == 0)
            sched_yield(); /* The thread that has the last chunk may be waiting for a processor. */
        cpu_relax();
    }
}

gpuc_status stager_status(struct stager *stager, struct error *err)
{
    if (!atomic_load(&stager->skipping))
        return GPUC_OK;

    pthread_mutex_lock(&stager->lock);
    *err = stager->err;
    pthread_mutex_unlock(&stager->lock);
    return err->code;
}

void stager_cancel(struct stager *stager, struct stager_job *job)
{
    atomic_store(&stager->skipping, true);
    while (!stager_job_is_done(job))
        if (!stager_help(stager))
            nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
}
