/*
 * The scheduler decides whose work the device does next. A task waits for a turn on a lane, submits
 * one job, and ends the turn. Express jobs and transfers take no turn: the first are too short to
 * hold anyone up, and the second use the link and not the device. Loop thread.
 *
 * For each lane, each user has a clock that runs while the device works for them, and so has each
 * connection. The next turn goes to the user whose clock is furthest behind, and among their
 * connections to the one that is furthest behind. A clock that has been idle is first moved up, so
 * time cannot be saved.
 *
 * A user with one connection is never waiting at the moment when their own job ends, so they would
 * get every other turn at best, however short their jobs. If they are behind, and are used to come
 * back at once, the lane is therefore kept for them a moment, on their clock.
 *
 * The short lane runs beside the long one, and the device prefers it. So time is charged to the
 * short lane while that is busy, and it pauses if it has taken more than half of late.
 */
#pragma once

#include "backend/backend.h"
#include "engine/task.h"

struct share_clock {
    uint64_t now_ns;
    uint64_t children_ns; /* The latest of the clocks of the shares below. */
    size_t n_turns;       /* Awaited or granted. */
};

/* One user's part in the device's time, or one connection's. */
struct share {
    struct share *parent; /* A connection's is its user's, and a user's is the scheduler's. */
    struct share_clock short_work, long_work;
    struct device_time time;

    /* For a connection: a request before `due_ns` is prompt, and so many in a row have been. */
    uint64_t due_ns;
    unsigned n_prompt;
};

struct turn {
    struct task *task;
    struct share *share; /* The connection's. */
    enum lane lane;      /* LANE_SHORT or LANE_LONG. */
    bool listed, granted;
    struct offer *offer; /* Its job, if that may be merged with others; see merge.h. */
    bool taken_along;    /* Its wait has ended because the job runs in another's turn. */
    uint64_t granted_ns;
    uint64_t counted_ns; /* While it waits: the time up to which that has been counted. */
    TAILQ_ENTRY(turn) link;
};

struct turn_queue {
    TAILQ_HEAD(, turn) waiting, granted;
    size_t n_granted;
    struct share *kept_for; /* NULL, or the user for whom the lane is kept idle. */
    uint64_t kept_since_ns, kept_until_ns;
};

struct scheduler {
    struct share everyone;
    struct turn_queue short_work, long_work;
    size_t n_waiting;
    uint64_t charged_ns;    /* The time up to which the granted turns have been charged. */
    uint64_t short_lead_ns; /* How much more the short lane has had than the long one beside it. */
    uv_timer_t timer;       /* Runs while a lane is kept, or short work waits for long work. */

    /* To tell whether several users want the device. */
    const struct share *last_user;
    uint64_t contended_until_ns;
};

void scheduler_init(struct scheduler *scheduler, uv_loop_t *loop);
void scheduler_deinit(struct scheduler *scheduler);

/*
 * Waits for the turn, unless the task should end. A turn that is granted already is given up and
 * asked for again, which lets in anyone who is further behind. End it even after a failure.
 */
gpuc_status scheduler_await_turn(struct scheduler *scheduler, struct turn *turn);
void scheduler_end_turn(struct scheduler *scheduler, struct turn *turn);

/* The oldest of the turns that wait for a lane, whose `link` leads to the rest; or NULL. */
struct turn *scheduler_first_waiting(struct scheduler *scheduler, enum lane lane);

/* Ends a waiting turn whose job will run in another's. Its task sleeps on until it is woken. */
void scheduler_take_along(struct scheduler *scheduler, struct turn *turn);

/* Bring the figures of the work that is running or queued up to date, before showing them. */
void scheduler_count_all(struct scheduler *scheduler);

/* Add to the figures of a task, of its connection, and of all above that. It moves no clock. */
void share_count(struct share *share, struct task *task, struct device_time time);
