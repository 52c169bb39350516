/* Reading a pipeline's values in order, and withdrawing one request. */
#include "case.h"
#include "gpuclient_files.h"

#define SUBMIT(...) OK(gpuc_submit(conn, &GPUC_REQUEST(__VA_ARGS__)))

CASE(the_reads_of_a_value_go_ahead_of_a_later_write_and_wait)
{
    unsigned char *out = pattern_new(MIB, 0), *expected = pattern_new(MIB, 1);
    gpuc_result *got, *result;

    put_pattern(conn, "v", MIB, 1);
    SUBMIT(GPUC_GET, .name = "v", .flags = GPUC_READ_NEXT);
    SUBMIT(GPUC_WRITE, .name = "v", .io = gpuc_io_memory("changed", 7));
    SUBMIT(GPUC_WAIT, .name = "never");
    OK(gpuc_next(conn, GPUC_FOREVER, &got));

    for (size_t half = 0; half < 2; half++) {
        SUBMIT(GPUC_READ, .value = got->values[0], .offset_bytes = half * MIB / 2, .tag = out,
               .io = gpuc_io_memory(out + half * MIB / 2, MIB / 2),
               .flags = half ? 0 : GPUC_READ_NEXT);
        OK(gpuc_next(conn, GPUC_FOREVER, &result));
        CHECK(result->tag == out && result->status == GPUC_OK);
        gpuc_result_free(result);
    }
    CHECK(memcmp(out, expected, MIB) == 0);
    next_is(conn, GPUC_OK);
    gpuc_result_free(got);
    free(expected);
    free(out);
}

CASE(a_call_that_blocks_is_not_held_back_by_a_result_that_is_not_taken)
{
    put_pattern(conn, "v", MIB, 1);
    SUBMIT(GPUC_GET, .name = "v", .flags = GPUC_READ_NEXT);
    OK(CALL(GPUC_WRITE, .name = "v", .io = gpuc_io_memory("changed", 7), .timeout_ms = 60000));
    next_is(conn, GPUC_OK);
}

CASE(a_request_is_withdrawn_at_any_stage_and_the_others_go_on)
{
    unsigned char *bytes = pattern_new(MIB, 1);
    gpuc_result *held, *result;
    int first, others;

    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_eval(conn, "v + 0", NULL, 0, &held));

    /* One is running, one is sent, one is uploading, and one is queued behind that. */
    SUBMIT(GPUC_WAIT, .name = "never", .tag = &first);
    SUBMIT(GPUC_RM, .name = "v", .tag = &others);
    SUBMIT(GPUC_PUT, .name = "v", .type = BYTES(MIB), .io = gpuc_io_memory(bytes, MIB),
           .tag = &others);
    SUBMIT(GPUC_RM, .name = "v", .tag = &others);
    SUBMIT(GPUC_STAT, .name = "v");
    gpuc_withdraw(conn, &others);
    EXPECT(GPUC_E_PENDING, gpuc_next(conn, 300, &result)); /* gpuc_cancel allows only 200 ms. */
    gpuc_withdraw(conn, &first);
    for (int i = 0; i < 4; i++)
        next_is(conn, GPUC_E_CANCELLED);
    next_is(conn, GPUC_OK);

    /* A program's value lasts only as long as the socket. */
    OK(gpuc_read(conn, held->values[0], 0, bytes, MIB));
    gpuc_result_free(held);
    free(bytes);
}

CASE(run_copy_behind_a_submitted_request)
{
    const char *names[] = { "huge" };

    OK(gpuc_eval(conn, "huge = arange(2**24)", NULL, 0, NULL));
    SUBMIT(GPUC_STAT, .name = "absent");
    OK(gpuc_copy(conn, names, 1, &GPUC_FILE(.path = getenv("TARGET"))));
    next_is(conn, GPUC_E_NOT_FOUND);
}
