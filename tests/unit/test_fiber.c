/* Fibers keep their own stacks, however many there are, and give them back. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <stdio.h>

#include "backend/fiber.h"

#ifdef __SANITIZE_THREAD__
enum { N_FIBERS = 300 }; /* ThreadSanitizer takes each for a thread. */
#else
enum { N_FIBERS = 40000 }; /* With a guard each, these would pass Linux's limit on mappings. */
#endif

static struct counter {
    struct fiber *fiber;
    unsigned step, total;
} counters[N_FIBERS];

static void count_in_three_turns(void *argument)
{
    struct counter *counter = argument;
    volatile unsigned on_the_stack = 0;

    for (unsigned turn = 0; turn < 3; turn++) {
        on_the_stack += counter->step;
        fiber_suspend(counter->fiber);
    }
    counter->total = on_the_stack;
}

static unsigned count_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned n_lines = 0;

    for (int c; (c = getc(maps)) != EOF;)
        n_lines += c == '\n';
    fclose(maps);
    return n_lines;
}

static void a_flood_of_fibers_take_turns_and_leave_mappings_for_the_driver(void **state)
{
    struct fiber_pool pool = { 0 };

    (void)state;
    for (unsigned round = 1; round <= 2; round++) { /* The second reuses some stacks. */
        for (unsigned i = 0; i < N_FIBERS; i++) {
            counters[i] = (struct counter){ fiber_new(&pool, count_in_three_turns, &counters[i]),
                                            .step = round * i };
            assert_non_null(counters[i].fiber);
        }
        for (unsigned turn = 0; turn < 4; turn++)
            for (unsigned i = 0; i < N_FIBERS; i++)
                assert_int_equal(fiber_resume(counters[i].fiber), turn == 3);
        assert_in_range(count_mappings(), 1, 10000);

        for (unsigned i = 0; i < N_FIBERS; i++) {
            assert_int_equal(counters[i].total, 3 * round * i);
            fiber_free(&pool, counters[i].fiber);
        }
        assert_in_range(pool.n_fibers, 1, 256);
    }
    fiber_pool_deinit(&pool);
    assert_int_equal(pool.n_fibers, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_flood_of_fibers_take_turns_and_leave_mappings_for_the_driver),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
