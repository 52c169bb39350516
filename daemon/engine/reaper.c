#include "engine/reaper.h"

#include "engine/attempt.h"
#include "engine/sweep.h"

enum { RETRY_MS = 1000 };

static struct reaper *reaper_of(const struct task *task)
{
    return CONTAINER_OF(task->caller, struct reaper, caller);
}

static struct vector *vector_of_dependant(struct dependant *dependant)
{
    return CONTAINER_OF(dependant, struct vector, life.dependant);
}

static uint64_t vector_end_ns(const struct vector *vector)
{
    return vector_last_use(vector).steady_ns + vector->life.ttl_ms * NS_IN_MS;
}

static bool vector_has_ended(const struct sweep *sweep, const struct vector *vector)
{
    const struct life *life = &vector->life;

    (void)sweep;
    return (life->lifeline && life->lifeline->is_cut) ||
           (life->ttl_ms && vector_end_ns(vector) <= clock_now_ns());
}

/* Each of these fills the sweep from one source, and returns whether that had anything. */

static bool gather_expired(struct sweep *sweep)
{
    struct expiry *expiry = &task_store(sweep->task)->expiry;
    struct life *life;
    size_t n = 0;

    for (; n < SWEEP_VECTORS && (life = expiry_first_due(expiry)); n++) {
        struct vector *vector = CONTAINER_OF(life, struct vector, life);

        if (vector_is_busy(task_engine(sweep->task), vector))
            life->used = moment_now();

        uint64_t now_ns = clock_now_ns(), end_ns = vector_end_ns(vector);
        if (end_ns <= now_ns)
            sweep_add(sweep, vector);
        /* One that is to go has another turn too, in case the commit fails. */
        expiry_put_off(expiry, life, end_ns <= now_ns ? now_ns + RETRY_MS * NS_IN_MS : end_ns);
    }
    return n;
}

static bool gather_orphans(struct sweep *sweep)
{
    struct lifeline *lifeline = lifelines_first_cut(&task_store(sweep->task)->lifelines);
    struct dependant *dependant = lifeline ? LIST_FIRST(&lifeline->dependants) : NULL;

    for (size_t n = 0; dependant && n < SWEEP_VECTORS; n++) {
        struct dependant *next = LIST_NEXT(dependant, link);

        if (names_has(&task_engine(sweep->task)->names, &vector_of_dependant(dependant)->name)) {
            LIST_REMOVE(dependant, link);
            LIST_INSERT_HEAD(&reaper_of(sweep->task)->contested, dependant, link);
        } else {
            sweep_add(sweep, vector_of_dependant(dependant));
        }
        dependant = next;
    }
    return lifeline;
}

static bool gather_contested(struct sweep *sweep)
{
    struct dependant *dependant = LIST_FIRST(&reaper_of(sweep->task)->contested);

    for (; dependant && sweep->n_candidates < SWEEP_VECTORS; dependant = LIST_NEXT(dependant, link))
        sweep_add(sweep, vector_of_dependant(dependant));
    return sweep->n_candidates;
}

/* The tasks */

/* Waits. One sweep, as a request would make it. Returns whether to go on. */
static bool reap(struct task *task, bool (*gather)(struct sweep *sweep))
{
    struct sweep sweep = { task, vector_has_ended };
    struct attempt attempt;

    if (reaper_of(task)->is_stopped || task->err->code != GPUC_OK || !gather(&sweep))
        return false;
    attempt_begin(&attempt, task);

    gpuc_status st = sweep_commit(&sweep);
    attempt_again(&attempt, &st); /* A removal takes no memory, so it has only one try. */
    return st == GPUC_OK;
}

static void reaper_task_start(struct reaper *reaper, struct reaper_task *job,
                              void (*run)(struct task *task));

static void run_patient(struct task *task)
{
    while (reap(task, gather_contested))
        continue;
}

static void run_prompt(struct task *task)
{
    struct reaper *reaper = reaper_of(task);

    for (bool more = true; more;) {
        more = reap(task, gather_expired);
        more |= reap(task, gather_orphans);
        if (!LIST_EMPTY(&reaper->contested))
            reaper_task_start(reaper, &reaper->patient, run_patient);
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct reaper *reaper = CONTAINER_OF(timer, struct reaper, timer);

    reaper_task_start(reaper, &reaper->prompt, run_prompt);
}

static void on_task_done(struct task *task)
{
    struct reaper_task *job = CONTAINER_OF(task, struct reaper_task, task);
    struct reaper *reaper = reaper_of(task);

    job->is_running = false;
    if (job->err.code != GPUC_OK && !reaper->is_stopped) {
        log_warning("cannot remove the vectors that have ended, for now: %s", job->err.message);
        uv_timer_start(&reaper->timer, on_timer, RETRY_MS, 0);
    }
}

static void reaper_task_start(struct reaper *reaper, struct reaper_task *job,
                              void (*run)(struct task *task))
{
    if (job->is_running || reaper->is_stopped)
        return;
    *job = (struct reaper_task){ { run, on_task_done, &reaper->caller, &job->err } };
    job->is_running = task_start(&job->task, &reaper->caller.engine->runner);
    if (!job->is_running)
        uv_timer_start(&reaper->timer, on_timer, RETRY_MS, 0);
}

/*
 * The store calls this from anywhere, even after the runner has had its turn, so it sets a timer.
 */
static void on_work(void *context)
{
    struct reaper *reaper = context;

    if (!uv_is_active((uv_handle_t *)&reaper->timer))
        uv_timer_start(&reaper->timer, on_timer, 0, 0);
}

void reaper_init(struct reaper *reaper, struct engine *engine)
{
    struct store *store = engine->store;

    *reaper = (struct reaper){ { engine, { .privileged = true }, &reaper->user } };
    memory_line_init(&reaper->user.memory);
    uv_timer_init(engine->device->loop, &reaper->timer);
    uv_unref((uv_handle_t *)&reaper->timer);
    store->expiry.on_due = store->lifelines.on_cut = on_work;
    store->expiry.context = store->lifelines.context = reaper;
}

void reaper_stop(struct reaper *reaper)
{
    reaper->is_stopped = true;
    if (reaper->patient.is_running)
        task_interrupt(&reaper->patient.task, TASK_CANCELLED);
}

void reaper_deinit(struct reaper *reaper)
{
    struct store *store = reaper->caller.engine->store;

    store->expiry.on_due = store->lifelines.on_cut = NULL;
    uv_close((uv_handle_t *)&reaper->timer, NULL);
}
