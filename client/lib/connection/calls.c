/* The entry points that run requests on a connection, and that free what those give. */
#include "lib/connection/conn.h"

gpuc_status gpuc_call(gpuc_conn *conn, const gpuc_request *given, gpuc_result **out)
{
    struct request_result *result = NULL;
    const struct method *method;
    gpuc_request fields;

    if (out)
        *out = NULL;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    gpuc_status st = request_import(&method, &fields, given, &conn->err);
    if (st == GPUC_OK)
        st = conn_run(conn, method, &fields, &result);
    /* A batch that was answered gives its result even if it failed, to say how far it got. */
    if (out && result && (st == GPUC_OK || result->public.results))
        *out = &result->public;
    else
        result_free(result);
    return conn_leave(conn, st);
}

void gpuc_result_free(gpuc_result *result)
{
    if (result)
        conn_free_handout(&CONTAINER_OF(result, struct request_result, public)->handout);
}

/* Pipelining */

gpuc_status gpuc_submit(gpuc_conn *conn, const gpuc_request *given)
{
    const struct method *method;
    gpuc_request fields;
    struct op *op;
    gpuc_status st;

    if (!conn_enter(conn))
        return GPUC_E_INVALID;
    if (conn->n_submitted == WIRE_REQUESTS_IN_FLIGHT) {
        st = error_set(&conn->err, GPUC_E_LIMIT,
                       "%d requests are in flight; take a result with gpuc_next first",
                       WIRE_REQUESTS_IN_FLIGHT);
    } else if ((st = request_import(&method, &fields, given, &conn->err)) == GPUC_OK &&
               (st = conn_queue(conn, method, &fields, &op)) == GPUC_OK) {
        conn->n_submitted++;
        pump_advance(&conn->pump, clock_now_ns());
    }
    return conn_leave(conn, st);
}

gpuc_status gpuc_next(gpuc_conn *conn, uint32_t timeout_ms, gpuc_result **result)
{
    *result = NULL;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    struct op *op = TAILQ_FIRST(&conn->pump.ops);
    if (!op)
        return conn_leave(conn, error_set(&conn->err, GPUC_E_NOT_FOUND, "no request is pending"));

    pump_run(&conn->pump, op, time_after_ms(clock_now_ns(), timeout_ms));
    if (op->state != OP_DONE)
        return conn_leave(
            conn, error_set(&conn->err, GPUC_E_PENDING, "the oldest request has not finished"));
    *result = &conn_take(conn, op)->public;
    conn->n_submitted--;
    return conn_leave(conn, GPUC_OK);
}

gpuc_status gpuc_fd(gpuc_conn *conn, int *fd)
{
    struct poller *poller = &conn->pump.link.poller;

    *fd = -1;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    gpuc_status st = poller->fd < 0 ? poller_open(poller, &conn->err) : GPUC_OK;
    *fd = poller->fd;
    return conn_leave(conn, st);
}

void gpuc_cancel(gpuc_conn *conn)
{
    if (!conn_enter(conn))
        return;
    pump_cancel(&conn->pump);
    conn_leave(conn, GPUC_OK);
}

void gpuc_withdraw(gpuc_conn *conn, const void *tag)
{
    struct op *op;

    if (!conn_enter(conn))
        return;
    TAILQ_FOREACH(op, &conn->pump.ops, entry)
        if (op->result->public.tag == tag)
            op_withdraw(op);
    pump_advance(&conn->pump, clock_now_ns());
    conn_leave(conn, GPUC_OK);
}

/* Pinned buffers */

gpuc_status gpuc_buffer_new(gpuc_conn *conn, uint64_t size_bytes, gpuc_buffer **buffer)
{
    struct request_result *result;

    *buffer = NULL;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    /* gpuc_request has no field for the size of a loan, so `capacity` carries it. */
    gpuc_status st = conn_run(conn, &wire_methods[METHOD_LEND],
                              &GPUC_REQUEST(0, .capacity = max_u64(size_bytes, 1)), &result);
    if (st == GPUC_OK)
        st = buffer_new(buffer, &conn->pump.buffers, &result->handout, &result->reply, size_bytes,
                        &conn->err);
    result_free(result);
    return conn_leave(conn, st);
}

void gpuc_buffer_free(gpuc_buffer *buffer)
{
    if (buffer)
        conn_free_handout(&CONTAINER_OF(buffer, struct pinned_buffer, public)->handout);
}
