/* Fails each of the library's allocations in turn. */
#include "case.h"
#include "support/heap_faults.h"

static _Thread_local unsigned countdown;

bool heap_fault_fires(const char *call)
{
    (void)call;
    return countdown && --countdown == 0;
}

enum { SIZE = 300 << 10 };

static gpuc_status session(gpuc_conn **conn, const unsigned char *source, unsigned char *sink)
{
    gpuc_request requests[] = { GPUC_REQUEST(GPUC_LS), GPUC_REQUEST(GPUC_GET, .name = "v"),
                                GPUC_REQUEST(GPUC_EVAL, .program = "w = v; v, sum(v)"),
                                GPUC_REQUEST(GPUC_HELLO) };
    gpuc_buffer *buffer = NULL;
    gpuc_status st = gpuc_connect(NULL, conn);

    if (st == GPUC_OK)
        st = gpuc_put(*conn, "v", BYTES(SIZE), source);
    if (st == GPUC_OK)
        st = gpuc_buffer_new(*conn, SIZE, &buffer);
    if (st == GPUC_OK)
        st = gpuc_call(*conn, &GPUC_REQUEST(GPUC_BATCH, .requests = requests, .n_requests = 4),
                       NULL);
    if (st == GPUC_OK)
        st = gpuc_get(*conn, "v", sink, SIZE);
    gpuc_buffer_free(buffer);
    return st;
}

CASE(each_allocation_may_fail)
{
    unsigned char *source = pattern_new(SIZE, 1), *sink = pattern_new(SIZE, 2);
    unsigned step = 0;

    for (bool fired = true; fired;) {
        gpuc_conn *tried;

        memset(sink, 0, SIZE);
        countdown = ++step;

        gpuc_status st = session(&tried, source, sink);
        fired = countdown == 0;
        countdown = 0;
        if (st == GPUC_OK)
            CHECK(memcmp(source, sink, SIZE) == 0);
        else if (!fired || (st != GPUC_E_NO_MEMORY && st != GPUC_E_OUTCOME_UNKNOWN))
            case_fail(__FILE__, __LINE__, gpuc_status_name(st), gpuc_message(tried));
        put_pattern(tried ? tried : conn, "after", 10, step);
        gpuc_close(tried);
        check_vector(conn, "after", 10, step);
    }
    CHECK(step > 20);
    free(source);
    free(sink);
}
