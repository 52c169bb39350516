#include "engine/disk/flusher.h"

#include "engine/attempt.h"
#include "engine/disk/retrieval.h"
#include "wire/text.h"

enum {
    FIRST_RETRY_MS = 1000, /* It doubles with each failure in a row, up to this many times. */
    MAX_DOUBLINGS = 5,
    STOP_CHECK_MS = 1000,
    STOP_IDLE_CHECKS = 25, /* A supervisor kills a daemon that has shown no progress for 30 s. */
    LOGGED_NAMES = 20,
};

static struct store *flusher_store(const struct flusher *flusher)
{
    return flusher->caller.engine->store;
}

static void flusher_wake_syncs(struct flusher *flusher)
{
    struct line_waiter *waiter;

    TAILQ_FOREACH(waiter, &flusher->syncs, link)
        task_wake(waiter->task);
}

static void log_unwritten(struct store *store, const char *why)
{
    size_t n_logged = 0;

    if (!store->backlog.n_files)
        return;
    log_error("stopping before the disk has the last changes to %zu durable vectors (%s): %s",
              store->backlog.n_files, size_text(store->backlog.lag_bytes).text, why);
    for (struct disk_file *file = NULL;
         n_logged < LOGGED_NAMES && (file = disk_files_next(&store->files, file));) {
        if (!disk_file_is_behind(file) || (!file->vector && !file->entry))
            continue;

        const struct name *name = file->vector ? &file->vector->name : &file->entry->name;
        log_error("not on the disk: the %s '%s' of user %u",
                  file->vector ? "last version of" : "removal of", name->text, name->uid);
        n_logged++;
    }
}

/* The task */

static void flusher_note_failure(struct flusher *flusher)
{
    flusher->failed_run = flusher->n_runs;
    flusher->n_failures++;
    error_set(&flusher->failure, GPUC_E_IO, "the durable vectors are not all on disk: %s",
              flusher->err.message);
    disk_tier_note_error(&flusher->tier, &flusher->failure);
    if (flusher->is_stopping)
        log_unwritten(flusher_store(flusher), flusher->err.message);
}

static void flusher_note_success(struct flusher *flusher, uint64_t n_notes)
{
    if (flusher->n_failures)
        log_info("the disk has caught up with the durable vectors");
    flusher->n_failures = 0;
    flusher->n_saved_notes = n_notes;
    flusher->n_checkpoints += flusher->checkpoint.has_taken_effect;
}

static void flusher_run(struct task *task)
{
    struct flusher *flusher = CONTAINER_OF(task, struct flusher, task);
    struct attempt attempt;
    gpuc_status st;

    attempt_begin(&attempt, task);
    do {
        uint64_t n_notes;

        st = checkpoint_make(&flusher->checkpoint, task, &n_notes);
        if (st == GPUC_OK)
            flusher_note_success(flusher, n_notes);
        else if (st != GPUC_E_CHANGED)
            flusher_note_failure(flusher);
        flusher_wake_syncs(flusher);
        checkpoint_tidy(&flusher->checkpoint, task);
    } while (st == GPUC_E_CHANGED);
    attempt_again(&attempt, &st); /* It takes no device memory, so it has only one try. */
}

/* Starting it */

static void flusher_start(struct flusher *flusher);

static void on_timer(uv_timer_t *timer)
{
    flusher_start(CONTAINER_OF(timer, struct flusher, timer));
}

/*
 * The store calls this from anywhere, even after the runner has had its turn, so it sets a timer.
 */
static void on_work(void *context)
{
    struct flusher *flusher = context;
    const struct backlog *backlog = &flusher_store(flusher)->backlog;
    uint64_t delay_ms = flusher->delay_ms;

    if (flusher_is_busy(flusher))
        return;
    if (flusher->is_stopping)
        delay_ms = 0;
    else if (flusher->n_failures)
        delay_ms = (uint64_t)FIRST_RETRY_MS << min_u64(flusher->n_failures - 1, MAX_DOUBLINGS);
    else if (backlog->n_files)
        delay_ms = delay_ms_until(backlog->queued_ns + delay_ms * NS_IN_MS);
    uv_timer_start(&flusher->timer, on_timer, delay_ms, 0);
}

static bool flusher_has_work(const struct flusher *flusher)
{
    const struct store *store = flusher_store(flusher);

    return store->backlog.n_files || !store->disk.is_settled ||
           !TAILQ_EMPTY(&store->files.unwanted);
}

static void on_task_done(struct task *task)
{
    struct flusher *flusher = CONTAINER_OF(task, struct flusher, task);

    flusher->is_running = false;
    flusher_wake_syncs(flusher);
    /* A stop gets one try of its own, and does not wait for a failing disk to mend. */
    if (flusher_has_work(flusher) && flusher->failed_run <= flusher->n_runs_at_stop)
        on_work(flusher);
}

static void flusher_start(struct flusher *flusher)
{
    if (flusher->is_running)
        return;
    uv_timer_stop(&flusher->timer);
    flusher->n_runs++;
    flusher->task = (struct task){ flusher_run, on_task_done, &flusher->caller, &flusher->err };
    flusher->is_running = task_start(&flusher->task, &flusher->caller.engine->runner);
    if (!flusher->is_running) {
        error_no_memory(&flusher->err);
        flusher_note_failure(flusher);
        on_task_done(&flusher->task);
    }
}

bool flusher_is_busy(const struct flusher *flusher)
{
    return flusher->is_running || uv_is_active((const uv_handle_t *)&flusher->timer);
}

uint64_t flusher_lag_ms(const struct flusher *flusher)
{
    const struct backlog *backlog = &flusher_store(flusher)->backlog;
    uint64_t taken_ns = flusher->checkpoint.cut.queued_ns;

    if (!backlog->n_files)
        return 0;
    return max_u64((clock_now_ns() - (taken_ns ? taken_ns : backlog->queued_ns)) / NS_IN_MS, 1);
}

gpuc_status await_sync(struct task *task)
{
    struct engine *engine = task_engine(task);
    struct flusher *flusher = engine->flusher;
    const struct store *store = engine->store;
    struct line_waiter waiter = { task };

    if (!store_has_disk(store)) {
        *task->err = store->disk_refusal;
        return task->err->code;
    }

    /* Others can see a large commit before the backlog has all of it. */
    engine->n_scans_waiting++;
    while (engine->n_committing)
        task_yield(task);
    engine->n_scans_waiting--;

    uint64_t n_notes = store->backlog.n_notes, n_runs = flusher->n_runs;
    task->writes = true; /* So a stop lets it finish. The next store would know nothing of it. */
    TAILQ_INSERT_TAIL(&flusher->syncs, &waiter, link);
    while (flusher->n_saved_notes < n_notes && flusher->failed_run <= n_runs &&
           !task_should_end(task)) {
        flusher_start(flusher);
        if (flusher->is_running)
            task_sleep(task, TASK_AWAITING_DISK);
    }
    TAILQ_REMOVE(&flusher->syncs, &waiter, link);

    if (flusher->n_saved_notes >= n_notes)
        return GPUC_OK;
    if (flusher->failed_run <= n_runs)
        return task_refuse_cancelled(task);
    *task->err = flusher->failure;
    return task->err->code;
}

/* Starting and stopping */

/* While the disk makes progress, ask the supervisor for more time. */
static void on_stop_check(uv_timer_t *timer)
{
    struct flusher *flusher = CONTAINER_OF(timer, struct flusher, stop_timer);

    if (flusher->n_calls_seen != flusher->tier.n_calls) {
        flusher->n_calls_seen = flusher->tier.n_calls;
        flusher->n_idle_checks = 0;
        supervisor_put_off_kill(flusher_store(flusher)->supervisor);
    } else if (++flusher->n_idle_checks == STOP_IDLE_CHECKS) {
        log_unwritten(flusher_store(flusher), "the disk is making no progress");
    }
}

void flusher_stop(struct flusher *flusher)
{
    struct store *store = flusher_store(flusher);

    if (!store_has_disk(store)) {
        log_unwritten(store, store->disk_refusal.message);
        return;
    }
    if (store->backlog.n_files)
        log_info("writing %zu durable vectors (%s) first", store->backlog.n_files,
                 size_text(store->backlog.lag_bytes).text);
    flusher->is_stopping = true;
    flusher->n_runs_at_stop = flusher->n_runs;
    flusher->n_calls_seen = flusher->tier.n_calls;
    uv_timer_start(&flusher->stop_timer, on_stop_check, STOP_CHECK_MS, STOP_CHECK_MS);
    uv_ref((uv_handle_t *)&flusher->timer);
    uv_timer_stop(&flusher->timer);
    if (!flusher->is_running && flusher_has_work(flusher))
        on_work(flusher);
}

void flusher_init(struct flusher *flusher, struct engine *engine, const struct options *options)
{
    struct store *store = engine->store;

    *flusher = (struct flusher){
        .caller = { engine,
                    { .privileged = true },
                    &flusher->user,
                    &flusher->quota,
                    .share.parent = &flusher->user.share },
        .user.share.parent = &engine->scheduler.everyone,
        .quota = { (uid_t)-1, .limits = flusher->limits, .all = &store->quotas },
        .delay_ms = options->flush_delay_ms,
        .n_runs_at_stop = UINT64_MAX,
    };
    memset(flusher->limits, 0xff, sizeof flusher->limits);
    memory_line_init(&flusher->user.memory);
    TAILQ_INIT(&flusher->quota.movable);
    TAILQ_INIT(&flusher->syncs);
    uv_timer_init(engine->device->loop, &flusher->timer);
    uv_unref((uv_handle_t *)&flusher->timer);
    uv_timer_init(engine->device->loop, &flusher->stop_timer);
    uv_unref((uv_handle_t *)&flusher->stop_timer);
    engine->flusher = flusher;
    engine->read_image[TIER_DISK] = retrieve_from_disk;
    engine->disk = &flusher->tier;
    disk_tier_init(&flusher->tier);
}

gpuc_status flusher_enable(struct flusher *flusher, struct error *err)
{
    struct store *store = flusher_store(flusher);

    if (!store_has_disk(store))
        return GPUC_OK;

    gpuc_status st = disk_workers_init(&flusher->tier.workers, store->device->loop, err);
    if (st != GPUC_OK)
        return st;

    store->files.on_work = on_work;
    store->files.context = flusher;
    if (flusher_has_work(flusher))
        on_work(flusher);
    return GPUC_OK;
}

void flusher_deinit(struct flusher *flusher)
{
    flusher_store(flusher)->files.on_work = NULL;
    disk_tier_deinit(&flusher->tier, flusher->caller.engine->device->backend);
    uv_close((uv_handle_t *)&flusher->timer, NULL);
    uv_close((uv_handle_t *)&flusher->stop_timer, NULL);
}
