#include "engine/attempt.h"

enum {
    SHORTAGES_TO_CLOSE = 3,
    /* One that runs alone opens the line again for each compile, so it may need more tries. */
    MAX_SHORTAGES = 100,
};

static struct memory_line *line_of(const struct task *task, enum line_kind kind)
{
    return kind == LINE_USER ? &task->caller->user->memory : &task_engine(task)->memory;
}

static bool attempt_is_first_in(const struct attempt *attempt, const struct memory_line *line)
{
    return TAILQ_FIRST(&line->waiters) == &attempt->waiter;
}

void attempt_begin(struct attempt *attempt, struct task *task)
{
    *attempt = (struct attempt){ task, task->attempt, .number = 1, .waiter = { task } };
    attempt->first_lease_id = task->caller->last_lease_id + 1;
    task->attempt = attempt;
}

gpuc_status attempt_start_over(struct task *task)
{
    task->attempt->setback = SETBACK_START_OVER;
    return error_set(task->err, GPUC_E_UNAVAILABLE, "the request has to start over");
}

/* A line that another request has closed, or NULL. */
static struct memory_line *closed_line(const struct attempt *attempt)
{
    for (enum line_kind kind = 0; kind < LINE_COUNT; kind++) {
        struct memory_line *line = line_of(attempt->task, kind);

        if (line->closed && !attempt_is_first_in(attempt, line))
            return line;
    }
    return NULL;
}

static void attempt_join_holders(struct attempt *attempt)
{
    for (enum line_kind kind = 0; kind < LINE_COUNT; kind++)
        if (!attempt->holders[kind].ticket)
            memory_line_join(line_of(attempt->task, kind), &attempt->holders[kind]);
}

gpuc_status attempt_hold_memory(struct task *task)
{
    struct attempt *attempt = task->attempt;

    if (!attempt->holders[LINE_DEVICE].ticket && closed_line(attempt) && !task->writing_in_place) {
        gpuc_status st = attempt_start_over(task);
        attempt->setback = SETBACK_SHUT_OUT;
        return st;
    }
    attempt_join_holders(attempt);
    return GPUC_OK;
}

gpuc_status attempt_use_block(struct task *task, const struct block *block)
{
    bool may_go =
        task_store(task)->host.limit_bytes && block && block->charge.role == BLOCK_MOVABLE;

    return may_go ? attempt_hold_memory(task) : GPUC_OK;
}

bool attempt_adds_data(const struct attempt *attempt)
{
    const struct block *block = attempt->returning;

    /* Only rows are evicted, so capacity that is mostly unused comes back as if it were new. */
    if (block)
        return block->image && block->image->range.size_bytes < block->size_bytes / 2 &&
               attempt->task->writes;
    return attempt->task->writes || !attempt->txn;
}

bool attempt_may_wait(const struct attempt *attempt)
{
    return attempt->n_shortages < SHORTAGES_TO_CLOSE && !attempt->task->writing_in_place &&
           !memory_line_was_alone(line_of(attempt->task, LINE_DEVICE),
                                  &attempt->holders[LINE_DEVICE]);
}

void attempt_release_memory(struct task *task)
{
    struct attempt *attempt = task->attempt;

    attempt->taken_bytes = attempt->evicted_bytes = 0;
    for (enum line_kind kind = 0; kind < LINE_COUNT; kind++) {
        if (attempt->holders[kind].ticket)
            memory_line_leave(line_of(task, kind), &attempt->holders[kind]);
        memory_line_wake(line_of(task, kind)); /* Even a request that took none may free some. */
    }
}

void attempt_expect_memory(struct task *task, uint64_t size_bytes)
{
    task->attempt->needed_bytes = size_bytes;
}

void attempt_note_block(struct task *task, uint64_t size_bytes, struct quota *payer, gpuc_status st)
{
    struct attempt *attempt = task->attempt;
    bool is_short = st == GPUC_E_NO_MEMORY || st == GPUC_E_QUOTA;

    attempt->setback = is_short ? SETBACK_SHORT : SETBACK_NONE;
    attempt->short_bytes = max_u64(attempt->needed_bytes, size_bytes);
    attempt->payer = payer;
}

void attempt_forget_shortage(struct task *task)
{
    task->attempt->setback = SETBACK_NONE;
}

void attempt_leave_line(struct task *task)
{
    struct attempt *attempt = task->attempt;

    if (attempt->line)
        memory_line_stop_waiting(attempt->line, &attempt->waiter);
    attempt->line = NULL;
}

/*
 * The most memory that other requests will give back. One that only keeps an old version alive, or
 * a vector from moving, has taken nothing, so it is made a holder here.
 */
uint64_t others_memory_bytes(const struct attempt *attempt)
{
    uint64_t total_bytes = 0;
    struct task *task;

    TAILQ_FOREACH(task, &task_engine(attempt->task)->runner.all, all_link) {
        struct attempt *other = task->attempt;
        if (!other || other == attempt)
            continue;

        uint64_t stale_bytes = other->stale_bytes ? other->stale_bytes(other) : 0;
        if (stale_bytes || (other->txn && attempt->movable_bytes))
            attempt_join_holders(other);
        total_bytes += other->taken_bytes + stale_bytes;
    }
    return total_bytes;
}

/* Whether the limits would let the request in, if `freed_bytes` were given back first. */
static bool attempt_would_fit(const struct attempt *attempt, uint64_t freed_bytes)
{
    const struct heap *heap = &task_store(attempt->task)->heap;
    const struct quota *payer = attempt->payer;
    uint64_t device_bytes = heap->used_bytes - min_u64(freed_bytes, heap->used_bytes);
    uint64_t user_bytes = payer->used[RESOURCE_DEVICE_BYTES];

    user_bytes -= min_u64(freed_bytes, user_bytes);
    return device_bytes + attempt->short_bytes <= heap->limit_bytes &&
           user_bytes + attempt->short_bytes <= payer->limits[RESOURCE_DEVICE_BYTES];
}

/* Whether a waiter may try on the strength of what is free. */
static bool attempt_may_try_early(const struct attempt *attempt)
{
    return attempt->n_shortages == 1 && attempt_would_fit(attempt, 0);
}

/* Waits for the request's next chance in `line`, as the head of attempt.h describes. */
static void attempt_await_memory(struct attempt *attempt, struct memory_line *line)
{
    struct task *task = attempt->task;

    if (attempt->line != line) {
        attempt_leave_line(task);
        attempt->line = line;
        TAILQ_INSERT_TAIL(&line->waiters, &attempt->waiter, link);
    }
    for (; !attempt_is_first_in(attempt, line); task_sleep(task, TASK_AWAITING_MEMORY)) {
        const struct attempt *first =
            CONTAINER_OF(TAILQ_FIRST(&line->waiters), struct attempt, waiter);

        if (task_should_end(task) ||
            (!line->closed && attempt_may_try_early(attempt) && !attempt_may_try_early(first)))
            return;
    }

    line->closed = attempt->n_shortages >= SHORTAGES_TO_CLOSE;

    uint64_t last_rival = line->closed ? UINT64_MAX : line->last_ticket;
    while (!memory_line_has_passed(line, last_rival) && !attempt_may_try_early(attempt) &&
           !task_should_end(task))
        task_sleep(task, TASK_AWAITING_MEMORY);
}

/* Waits until no line is closed to the request. It keeps no other line closed meanwhile. */
static void attempt_await_opening(struct attempt *attempt)
{
    struct line_waiter waiter = { attempt->task };
    struct memory_line *line;

    attempt_leave_line(attempt->task);
    while ((line = closed_line(attempt)) && !task_should_end(attempt->task)) {
        TAILQ_INSERT_TAIL(&line->shut_out, &waiter, link);
        task_sleep(attempt->task, TASK_AWAITING_MEMORY);
        TAILQ_REMOVE(&line->shut_out, &waiter, link);
    }
}

/* Anyone's request may be charged to the owner of a vector, so then all of them count. */
static enum line_kind line_for_shortage(const struct attempt *attempt, gpuc_status st)
{
    bool own_limit = st == GPUC_E_QUOTA && attempt->payer == attempt->task->caller->quota;

    return own_limit ? LINE_USER : LINE_DEVICE;
}

/* Whether the request may fit once other requests have ended. */
static bool attempt_has_hope(const struct attempt *attempt, gpuc_status st)
{
    enum line_kind kind = line_for_shortage(attempt, st);

    return attempt_would_fit(attempt, others_memory_bytes(attempt) + attempt->movable_bytes) &&
           !memory_line_was_alone(line_of(attempt->task, kind), &attempt->holders[kind]);
}

bool attempt_needs_spare(const struct attempt *attempt, gpuc_status st, uint64_t spare_bytes)
{
    return st != GPUC_OK && attempt->setback == SETBACK_SHORT && !attempt->task->writing_in_place &&
           !attempt_has_hope(attempt, st) &&
           attempt_would_fit(attempt, others_memory_bytes(attempt) + spare_bytes);
}

/* Waits. The try has ended for lack of memory. False if there is no point in another. */
static bool attempt_outwait_shortage(struct attempt *attempt, gpuc_status st)
{
    struct task *task = attempt->task;
    struct memory_line *line = line_of(task, line_for_shortage(attempt, st));
    bool has_hope = attempt_has_hope(attempt, st) && ++attempt->n_shortages <= MAX_SHORTAGES;

    attempt_release_memory(task);
    if (has_hope) {
        task_engine(task)->n_memory_waits++;
        attempt_await_memory(attempt, line);
    }
    return has_hope;
}

/* Waits. False if the try that has just ended with `st` is the last. */
static bool attempt_await_next(struct attempt *attempt, gpuc_status st)
{
    if (st == GPUC_OK || attempt->task->writing_in_place)
        attempt->setback = SETBACK_NONE;
    if (attempt->setback == SETBACK_SHORT)
        return attempt_outwait_shortage(attempt, st);

    attempt_release_memory(attempt->task);
    if (attempt->setback == SETBACK_SHUT_OUT)
        attempt_await_opening(attempt);
    return attempt->setback != SETBACK_NONE;
}

bool attempt_again(struct attempt *attempt, gpuc_status *st)
{
    struct task *task = attempt->task;
    bool again = attempt_await_next(attempt, *st);

    /* A daemon that is stopping still runs what it has just compiled, if that proves quick. */
    bool may_finish = attempt->setback == SETBACK_START_OVER && task->interruption == TASK_STOPPING;
    if (again && task_should_end(task) && !may_finish) {
        *st = task_refuse_cancelled(task);
        again = false;
    }
    if (again) {
        attempt->number++;
        attempt->setback = SETBACK_NONE;
        attempt->needed_bytes = attempt->movable_bytes = 0;
        memset(attempt->traffic, 0, sizeof attempt->traffic);
        return true;
    }

    /* Only the last try's bytes count, since the client has sent them once. */
    for (size_t road = 0; road < ROAD_COUNT; road++) {
        traffic_add(&task_engine(task)->roads[road], attempt->traffic[road]);
        traffic_add(&task->caller->traffic, attempt->traffic[road]);
    }
    attempt_leave_line(task);
    task->attempt = attempt->outer;
    task->writes = task->writing_in_place = false;
    return false;
}
