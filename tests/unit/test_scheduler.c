/* How the scheduler shares out time, on a clock that only the test moves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "engine/scheduler.h"

#define US UINT64_C(1000)
#define MS (1000 * US)

static uint64_t now_ns = MS;

int __wrap_clock_gettime(clockid_t clock, struct timespec *time);

/* Each reading takes a little time, so that a wait for the clock ends. */
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
    (void)clock;
    now_ns += US;
    *time = (struct timespec){ (time_t)(now_ns / (1000 * MS)), (long)(now_ns % (1000 * MS)) };
    return 0;
}

/* A connection that asks for one job after another. */
struct asker {
    struct task task;
    struct scheduler *scheduler;
    struct share share;
    enum lane lane;
    uint64_t job_ns, pause_ns, end_ns;
    uint64_t *worked_ns; /* Its user's. */
};

static void ask(struct task *task)
{
    struct asker *asker = CONTAINER_OF(task, struct asker, task);

    while (now_ns < asker->end_ns) {
        struct turn turn = { task, &asker->share, asker->lane };

        assert_int_equal(scheduler_await_turn(asker->scheduler, &turn), GPUC_OK);
        task_yield(task);
        now_ns += asker->job_ns;
        *asker->worked_ns += asker->job_ns;
        scheduler_end_turn(asker->scheduler, &turn);
        now_ns += asker->pause_ns;
    }
}

static void on_done(struct task *task)
{
    (void)task;
}

/*
 * The percentage of the work that one connection gets, beside another user's 16 with longer jobs.
 */
static uint64_t lone_percent(enum lane lane, uint64_t job_ns, uint64_t pause_ns, uint64_t others_ns)
{
    uv_loop_t loop;
    struct runner runner;
    struct scheduler scheduler;
    struct share users[] = { { &scheduler.everyone }, { &scheduler.everyone } };
    uint64_t worked_ns[2] = { 0 };
    struct asker askers[17];

    uv_loop_init(&loop);
    runner_init(&runner, &loop);
    scheduler_init(&scheduler, &loop);
    for (size_t i = 0; i < ARRAY_LEN(askers); i++) {
        askers[i] = (struct asker){
            .task = { ask, on_done },
            .scheduler = &scheduler,
            .share = { &users[i > 0] },
            .lane = lane,
            .job_ns = i ? others_ns : job_ns,
            .pause_ns = i ? 0 : pause_ns,
            .end_ns = now_ns + 1000 * others_ns,
            .worked_ns = &worked_ns[i > 0],
        };
        assert_true(task_start(&askers[i].task, &runner));
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    scheduler_deinit(&scheduler);
    runner_deinit(&runner);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    return 100 * worked_ns[0] / (worked_ns[0] + worked_ns[1]);
}

static void a_lone_connection_with_shorter_jobs_gets_about_half_of_the_time(void **state)
{
    (void)state;
    assert_in_range(lone_percent(LANE_SHORT, 300 * US, 50 * US, 1500 * US), 40, 60);
    assert_in_range(lone_percent(LANE_LONG, 5 * MS, 100 * US, 47 * MS), 40, 60);
}

static void a_lone_connection_with_longer_jobs_gets_no_more(void **state)
{
    (void)state;
    assert_in_range(lone_percent(LANE_SHORT, 1500 * US, 50 * US, 300 * US), 40, 60);
}

static void no_lane_is_kept_for_a_connection_that_pauses(void **state)
{
    (void)state;
    assert_in_range(lone_percent(LANE_LONG, 5 * MS, 3 * MS, 45 * MS), 9, 10); /* Turn about. */
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lone_connection_with_shorter_jobs_gets_about_half_of_the_time),
        cmocka_unit_test(a_lone_connection_with_longer_jobs_gets_no_more),
        cmocka_unit_test(no_lane_is_kept_for_a_connection_that_pauses),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
