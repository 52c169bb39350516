#include "engine/scheduler.h"

enum {
    /* How far short work may get ahead of long work, and how much credit an idle clock keeps. */
    SLACK_NS = 10000000,
    RECHECK_MS = 1,
    /* A lane is kept for as long as the user's last job ran, but no longer than this. */
    MAX_KEPT_NS = 2000000,
    PROMPT_RUN = 4, /* After so many prompt requests, a connection is expected to send another. */
    CONTENDED_NS = 100000000, /* The device counts as shared for this long after users alternate. */
};

void share_count(struct share *share, struct task *task, struct device_time time)
{
    device_time_add(&task->time, time);
    for (; share; share = share->parent)
        device_time_add(&share->time, time);
}

static struct turn_queue *queue_of(struct scheduler *scheduler, enum lane lane)
{
    return lane == LANE_SHORT ? &scheduler->short_work : &scheduler->long_work;
}

static struct share_clock *clock_of(struct share *share, enum lane lane)
{
    return lane == LANE_SHORT ? &share->short_work : &share->long_work;
}

/* Bring the figures of the work that is running up to date. */
static void scheduler_charge(struct scheduler *scheduler)
{
    uint64_t now_ns = clock_now_ns(), spent_ns = now_ns - scheduler->charged_ns;
    struct turn *turn = TAILQ_FIRST(&scheduler->short_work.granted);

    scheduler->charged_ns = now_ns;
    if (turn && scheduler->long_work.n_granted)
        scheduler->short_lead_ns += spent_ns;
    else
        scheduler->short_lead_ns -= min_u64(spent_ns, scheduler->short_lead_ns);
    if (!turn && !(turn = TAILQ_FIRST(&scheduler->long_work.granted)))
        return;

    share_count(turn->share, turn->task, (struct device_time){ .running_ns = spent_ns });
    for (struct share *share = turn->share; share->parent; share = share->parent) {
        struct share_clock *clock = clock_of(share, turn->lane),
                           *above = clock_of(share->parent, turn->lane);

        clock->now_ns += spent_ns;
        above->children_ns = max_u64(above->children_ns, clock->now_ns);
    }
}

static void turn_count_wait(struct turn *turn, uint64_t now_ns)
{
    share_count(turn->share, turn->task,
                (struct device_time){ .queued_ns = now_ns - turn->counted_ns });
    turn->counted_ns = now_ns;
}

void scheduler_count_all(struct scheduler *scheduler)
{
    struct turn *turn;

    scheduler_charge(scheduler);
    TAILQ_FOREACH(turn, &scheduler->short_work.waiting, link)
        turn_count_wait(turn, scheduler->charged_ns);
    TAILQ_FOREACH(turn, &scheduler->long_work.waiting, link)
        turn_count_wait(turn, scheduler->charged_ns);
}

/* Compares the clocks of their users, or within one user, those of their connections. */
static bool turn_is_behind(const struct turn *turn, const struct turn *other)
{
    struct share *a = turn->share, *b = other->share;

    if (a->parent != b->parent) {
        a = a->parent;
        b = b->parent;
    }
    return clock_of(a, turn->lane)->now_ns < clock_of(b, turn->lane)->now_ns;
}

/* The waiting turn that is furthest behind, and of equals the oldest. NULL if there is none. */
static struct turn *queue_choose(const struct turn_queue *queue)
{
    struct turn *best = TAILQ_FIRST(&queue->waiting), *turn;

    TAILQ_FOREACH(turn, &queue->waiting, link)
        if (turn_is_behind(turn, best))
            best = turn;
    return best;
}

static void turn_grant(struct scheduler *scheduler, struct turn_queue *queue, struct turn *turn)
{
    TAILQ_REMOVE(&queue->waiting, turn, link);
    scheduler->n_waiting--;
    TAILQ_INSERT_TAIL(&queue->granted, turn, link);
    queue->n_granted++;
    turn->granted = true;
    turn->granted_ns = scheduler->charged_ns;
    task_wake(turn->task);
}

static void on_timer(uv_timer_t *timer);

static void recheck_soon(struct scheduler *scheduler)
{
    if (!uv_is_active((uv_handle_t *)&scheduler->timer))
        uv_timer_start(&scheduler->timer, on_timer, RECHECK_MS, 0);
}

static void lane_stop_keeping(struct scheduler *scheduler, enum lane lane)
{
    struct turn_queue *queue = queue_of(scheduler, lane);

    clock_of(queue->kept_for, lane)->now_ns += scheduler->charged_ns - queue->kept_since_ns;
    queue->kept_for = NULL;
}

/* The turn to grant next. NULL if none waits, or the lane is being kept. */
static struct turn *lane_choose(struct scheduler *scheduler, enum lane lane)
{
    struct turn_queue *queue = queue_of(scheduler, lane);

    if (queue->kept_for && scheduler->charged_ns < queue->kept_until_ns) {
        recheck_soon(scheduler);
        return NULL;
    }
    if (queue->kept_for)
        lane_stop_keeping(scheduler, lane);
    return queue_choose(queue);
}

/* Grant all the turns that may begin. The clocks are up to date. */
static void scheduler_grant(struct scheduler *scheduler)
{
    struct turn_queue *long_work = &scheduler->long_work, *short_work = &scheduler->short_work;
    struct turn *turn;

    if (!long_work->n_granted && (turn = lane_choose(scheduler, LANE_LONG)))
        turn_grant(scheduler, long_work, turn);

    /*
     * A second short job behind the running one keeps the device busy between them. But it is
     * chosen early, when a user with one connection has not asked again yet, so it is only for a
     * lone user. And a job that can merge does better to wait here, where others can join it.
     */
    size_t depth = scheduler->charged_ns < scheduler->contended_until_ns ? 1 : 2;

    while (short_work->n_granted < depth && (turn = lane_choose(scheduler, LANE_SHORT))) {
        const struct turn *running = TAILQ_FIRST(&short_work->granted);

        if (running && (turn->offer || turn->share->parent != running->share->parent))
            return;
        if (long_work->n_granted && scheduler->short_lead_ns > SLACK_NS) {
            recheck_soon(scheduler);
            return;
        }
        turn_grant(scheduler, short_work, turn);
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct scheduler *scheduler = CONTAINER_OF(timer, struct scheduler, timer);

    scheduler_charge(scheduler);
    scheduler_grant(scheduler);
}

static void turn_unlist(struct scheduler *scheduler, struct turn *turn)
{
    struct turn_queue *queue = queue_of(scheduler, turn->lane);

    if (turn->granted) {
        TAILQ_REMOVE(&queue->granted, turn, link);
        queue->n_granted--;
    } else {
        TAILQ_REMOVE(&queue->waiting, turn, link);
        scheduler->n_waiting--;
    }
    turn->granted = false;
}

/*
 * A task asks for its first turn. Move up the clocks that have been idle. One that has never run
 * gets no credit, or a stream of new connections could keep an old one waiting for ever.
 */
static void turn_arrive(struct scheduler *scheduler, struct turn *turn)
{
    struct share *connection = turn->share;
    bool was_expected = queue_of(scheduler, turn->lane)->kept_for == connection->parent;

    if (was_expected)
        lane_stop_keeping(scheduler, turn->lane);
    if (connection->due_ns && scheduler->charged_ns > connection->due_ns)
        connection->n_prompt = 0;
    else if (connection->due_ns && connection->n_prompt < PROMPT_RUN)
        connection->n_prompt++;
    connection->due_ns = 0;

    for (struct share *share = turn->share; share->parent; share = share->parent) {
        struct share_clock *clock = clock_of(share, turn->lane);
        uint64_t latest_ns = clock_of(share->parent, turn->lane)->children_ns;
        uint64_t credit_ns = clock->now_ns ? min_u64(SLACK_NS, latest_ns) : 0;

        if (clock->n_turns++ == 0 && !(was_expected && share != connection))
            clock->now_ns = max_u64(clock->now_ns, latest_ns - credit_ns);
    }

    if (scheduler->last_user && scheduler->last_user != turn->share->parent)
        scheduler->contended_until_ns = scheduler->charged_ns + CONTENDED_NS;
    scheduler->last_user = turn->share->parent;
    turn->listed = true;
}

gpuc_status scheduler_await_turn(struct scheduler *scheduler, struct turn *turn)
{
    struct task *task = turn->task;

    scheduler_charge(scheduler);
    if (turn->listed)
        turn_unlist(scheduler, turn);
    else
        turn_arrive(scheduler, turn);
    TAILQ_INSERT_TAIL(&queue_of(scheduler, turn->lane)->waiting, turn, link);
    scheduler->n_waiting++;
    scheduler_grant(scheduler);

    turn->counted_ns = scheduler->charged_ns;
    while (!turn->granted && !task_should_end(task)) {
        task_sleep(task, TASK_QUEUED);
        if (turn->taken_along)
            return GPUC_OK;
        turn_count_wait(turn, clock_now_ns());
    }
    return task_should_end(task) ? task_refuse_cancelled(task) : GPUC_OK;
}

static void turn_leave(struct scheduler *scheduler, struct turn *turn)
{
    turn_unlist(scheduler, turn);
    turn->listed = false;
    for (struct share *share = turn->share; share->parent; share = share->parent)
        clock_of(share, turn->lane)->n_turns--;
}

/* A granted turn has ended. Keeps its lane if that would go to a user who has had more. */
static void turn_expect_next(struct scheduler *scheduler, const struct turn *turn)
{
    struct turn_queue *queue = queue_of(scheduler, turn->lane);
    const struct turn *next = queue->n_granted ? NULL : queue_choose(queue);
    struct share *connection = turn->share;
    uint64_t now_ns = scheduler->charged_ns;

    connection->due_ns = now_ns + min_u64(now_ns - turn->granted_ns, MAX_KEPT_NS);
    if (next && next->share->parent != connection->parent && turn_is_behind(turn, next) &&
        connection->n_prompt == PROMPT_RUN) {
        queue->kept_for = connection->parent;
        queue->kept_since_ns = now_ns;
        queue->kept_until_ns = connection->due_ns;
    }
}

void scheduler_end_turn(struct scheduler *scheduler, struct turn *turn)
{
    if (!turn->listed)
        return;

    bool was_granted = turn->granted;
    scheduler_charge(scheduler);
    turn_leave(scheduler, turn);
    if (was_granted)
        turn_expect_next(scheduler, turn);
    scheduler_grant(scheduler);
}

struct turn *scheduler_first_waiting(struct scheduler *scheduler, enum lane lane)
{
    return TAILQ_FIRST(&queue_of(scheduler, lane)->waiting);
}

void scheduler_take_along(struct scheduler *scheduler, struct turn *turn)
{
    turn_count_wait(turn, clock_now_ns());
    turn_leave(scheduler, turn);
    turn->taken_along = true;
    turn->task->state = TASK_RUNNING;
}

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop)
{
    *scheduler = (struct scheduler){ 0 };
    TAILQ_INIT(&scheduler->short_work.waiting);
    TAILQ_INIT(&scheduler->short_work.granted);
    TAILQ_INIT(&scheduler->long_work.waiting);
    TAILQ_INIT(&scheduler->long_work.granted);
    uv_timer_init(loop, &scheduler->timer);
}

void scheduler_deinit(struct scheduler *scheduler)
{
    uv_close((uv_handle_t *)&scheduler->timer, NULL);
}
