/* The entry points that open and close a connection, and that run requests on it. */
#include "lib/pump.h"

gpuc_status gpuc_connect(const gpuc_options *options, gpuc_conn **conn)
{
    gpuc_status st = conn_new(options, conn);
    if (st != GPUC_OK)
        return st;

    struct result *result;
    st = pump_call(*conn, &GPUC_REQUEST(METHOD_CONNECT), &result);
    result_free(result);
    return st;
}

void gpuc_close(gpuc_conn *conn)
{
    if (!conn)
        return;
    gpuc_cancel(conn);
    pump_linger(conn);
    conn_hang_up(conn);
    while (!TAILQ_EMPTY(&conn->ops))
        result_free(pump_take(conn, TAILQ_FIRST(&conn->ops)));
    stager_free(conn->stager);
    conn->stager = NULL;
    poller_close(&conn->poller);
    conn_unref(conn);
}

gpuc_status gpuc_call(gpuc_conn *conn, const gpuc_request *given, gpuc_result **out)
{
    struct result *result = NULL;
    gpuc_request request;

    pump_enter(conn);

    gpuc_status st = request_import(&request, given, &conn->err);
    if (st == GPUC_OK)
        st = pump_call(conn, &request, &result);

    bool is_given = out && result && (st == GPUC_OK || result->public.results);
    if (out)
        *out = is_given ? &result->public : NULL;
    if (!is_given)
        result_free(result);
    pump_leave(conn);
    return st;
}

gpuc_status gpuc_submit(gpuc_conn *conn, const gpuc_request *given)
{
    gpuc_request request;
    struct op *op;

    pump_enter(conn);
    if (conn->n_submitted == WIRE_REQUESTS_IN_FLIGHT)
        return error_set(&conn->err, GPUC_E_LIMIT,
                         "%d requests are in flight; take a result with gpuc_next first",
                         WIRE_REQUESTS_IN_FLIGHT);

    gpuc_status st = request_import(&request, given, &conn->err);
    if (st != GPUC_OK || (st = op_new(conn, &request, &op)) != GPUC_OK)
        return st;
    conn->n_submitted++;
    pump_add(conn, op);
    pump_kick(conn);
    pump_leave(conn);
    return GPUC_OK;
}

gpuc_status gpuc_next(gpuc_conn *conn, uint32_t timeout_ms, gpuc_result **result)
{
    pump_enter(conn);

    struct op *op = TAILQ_FIRST(&conn->ops);
    *result = NULL;
    if (!op)
        return error_set(&conn->err, GPUC_E_NOT_FOUND, "no request is pending");

    pump_run(conn, op, time_after_ms(clock_now_ns(), timeout_ms));
    if (op->state == OP_DONE) {
        *result = &pump_take(conn, op)->public;
        conn->n_submitted--;
    }
    pump_leave(conn);
    if (!*result)
        return error_set(&conn->err, GPUC_E_PENDING, "the oldest request has not finished");
    return GPUC_OK;
}

gpuc_status gpuc_fd(gpuc_conn *conn, int *fd)
{
    pump_enter(conn);

    gpuc_status st = conn->poller.fd < 0 ? poller_open(&conn->poller, &conn->err) : GPUC_OK;
    *fd = conn->poller.fd;
    pump_leave(conn);
    return st;
}

void gpuc_cancel(gpuc_conn *conn)
{
    static const struct error cause = { GPUC_E_CANCELLED, "the request was cancelled" };

    pump_enter(conn);
    pump_catch_up(conn);
    pump_abort(conn, &cause);
    pump_leave(conn);
}

void gpuc_result_free(gpuc_result *public)
{
    if (!public)
        return;

    struct result *result = CONTAINER_OF(public, struct result, public);
    pump_enter(result->conn);
    result_release(result);
    pump_leave(result->conn);
    result_free(result);
}
