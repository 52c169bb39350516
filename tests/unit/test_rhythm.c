/* Which pauses between requests count as a rhythm, and when the daemon then wakes. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "server/transport/rhythm.h"

enum { US = 1000 };

/* Whether requests after these pauses give a forecast, as times from the end of the last. */
static bool forecast_after(const uint64_t *pauses_us, struct forecast *forecast)
{
    struct rhythm rhythm = { 0 };
    uint64_t now_ns = 1;

    for (rhythm_note(&rhythm, false, now_ns); *pauses_us; pauses_us++) {
        rhythm_note(&rhythm, true, now_ns += *pauses_us * US);
        assert_false(rhythm_forecast(&rhythm, forecast));
        rhythm_note(&rhythm, false, now_ns += (uint64_t)30 * US);
    }
    if (!rhythm_forecast(&rhythm, forecast))
        return false;
    *forecast = (struct forecast){ forecast->from_ns - now_ns, forecast->until_ns - now_ns };
    return true;
}

static void a_steady_pace_is_foreseen_through_bursts_and_one_odd_pause(void **state)
{
    struct forecast forecast;

    (void)state;
    assert_true(forecast_after((uint64_t[]){ 20000, 5, 5, 20100, 90000, 5, 20050, 0 }, &forecast));
    assert_in_range(forecast.from_ns, 19500 * US, 19900 * US);
    assert_in_range(forecast.until_ns, 20100 * US, 20400 * US);
}

static void a_short_pause_is_polled_through(void **state)
{
    struct forecast forecast;

    (void)state;
    assert_true(forecast_after((uint64_t[]){ 1000, 1050, 1020, 0 }, &forecast));
    assert_true(forecast.from_ns == 0 && forecast.until_ns > 1050 * US);
}

static void too_few_pauses_or_uneven_ones_are_no_rhythm(void **state)
{
    struct forecast forecast;

    (void)state;
    assert_false(forecast_after((uint64_t[]){ 20000, 20000, 0 }, &forecast));
    assert_false(forecast_after((uint64_t[]){ 20000, 11000, 27000, 16000, 0 }, &forecast));
    assert_false(forecast_after((uint64_t[]){ 50, 50, 50, 50, 0 }, &forecast));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_steady_pace_is_foreseen_through_bursts_and_one_odd_pause),
        cmocka_unit_test(a_short_pause_is_polled_through),
        cmocka_unit_test(too_few_pauses_or_uneven_ones_are_no_rhythm),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
