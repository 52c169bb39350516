/* A connection's life, and the way in and out that all of its entry points share. */
#include "lib/connection/conn.h"

#include <stdlib.h>

#include "lib/connection/hold.h"
#include "lib/link/gpu_choice.h"

/* In a child of fork, the first call drops all that was the parent's. */
static void conn_check_fork(gpuc_conn *conn)
{
    if (!conn->pump.link.forked)
        return;
    pump_reset(&conn->pump);
    conn->pump.link.forked = false;
    conn->n_submitted = 0;
}

bool conn_enter(gpuc_conn *conn)
{
    if (!gate_enter(&conn->gate, NULL))
        return false;
    conn_check_fork(conn);
    if (conn->gate.depth == 1)
        conn->callers_store = conn->seen_store;
    return true;
}

gpuc_status conn_leave(gpuc_conn *conn, gpuc_status st)
{
    bool is_unused;

    do {
        pump_suspend(&conn->pump);
        is_unused =
            !conn->pump.link.n_refs; /* Once the gate is open, another thread may free it. */
    } while (!gate_try_leave(&conn->gate));
    if (is_unused) {
        link_deinit(&conn->pump.link);
        free(conn);
    }
    return st;
}

void conn_free_handout(struct handout *handout)
{
    gpuc_conn *conn = CONTAINER_OF(handout->link, gpuc_conn, pump.link);

    if (!gate_enter(&conn->gate, handout))
        return;
    conn_check_fork(conn);
    handout_free(handout);
    conn_leave(conn, GPUC_OK);
}

bool conn_hold(gpuc_conn *conn)
{
    if (!conn_enter(conn))
        return false;
    gate_hold(&conn->gate);
    return true;
}

gpuc_status conn_unhold(gpuc_conn *conn, gpuc_status st)
{
    return conn_leave(conn, st);
}

bool conn_is_connected(const gpuc_conn *conn)
{
    return conn->pump.link.greeted;
}

bool conn_has_pending(const gpuc_conn *conn)
{
    return conn->n_submitted;
}

struct stager *conn_new_stager(const gpuc_conn *conn, uint64_t size_bytes)
{
    const struct link *link = &conn->pump.link;
    struct stager *stager = stager_new(link->options.staging_threads, link->polls);

    if (stager)
        stager_prepare(stager, size_bytes);
    return stager;
}

void conn_take_own_versions(gpuc_conn *conn)
{
    conn->callers_store = conn->seen_store;
}

const gpuc_options *conn_options(const gpuc_conn *conn)
{
    return &conn->pump.link.options;
}

struct error *conn_error(gpuc_conn *conn)
{
    return &conn->err;
}

gpuc_status conn_queue(gpuc_conn *conn, const struct method *method, const gpuc_request *fields,
                       struct op **op)
{
    gpuc_status st = op_new(op, &conn->pump.transfer, method, fields, &conn->err);

    if (st == GPUC_OK) {
        (*op)->store = conn->callers_store;
        pump_add(&conn->pump, *op);
    }
    return st;
}

struct request_result *conn_take(gpuc_conn *conn, struct op *op)
{
    struct request_result *result = pump_take(&conn->pump, op);

    /* After a wait has timed out, the caller still has only the version that it had before. */
    if (result->handout.store.text[0] && result->err.code != GPUC_E_TIMEOUT)
        conn->seen_store = result->handout.store;
    return result;
}

gpuc_status conn_run(gpuc_conn *conn, const struct method *method, const gpuc_request *fields,
                     struct request_result **result)
{
    struct op *op;
    gpuc_status st = conn_queue(conn, method, fields, &op);

    *result = NULL;
    if (st != GPUC_OK)
        return st;
    order_release(&conn->pump.ops);
    pump_run(&conn->pump, op, UINT64_MAX);
    *result = conn_take(conn, op);
    if ((*result)->err.code != GPUC_OK)
        conn->err = (*result)->err;
    return (*result)->err.code;
}

/* A greet_fn. */
static gpuc_status greet_once(const char *path, uint32_t timeout_ms, struct greeting *greeting,
                              struct error *err)
{
    gpuc_conn *conn;
    gpuc_status st = gpuc_connect(&GPUC_OPTIONS(.socket_path = path, .timeout_ms = timeout_ms,
                                                .flags = GPUC_NO_RECONNECT | GPUC_INLINE_ONLY),
                                  &conn);

    if (st == GPUC_OK)
        *greeting = conn->pump.link.greeting;
    else
        error_set(err, st, "%s", gpuc_message(conn));
    gpuc_close(conn);
    return st;
}

#undef gpuc_connect
gpuc_status gpuc_connect(const gpuc_options *options, gpuc_conn **out)
{
    return gpuc_connect_with_dtypes(GPUC_RECORD, options, out);
}

gpuc_status gpuc_connect_with_dtypes(gpuc_dtype last, const gpuc_options *options, gpuc_conn **out)
{
    gpuc_conn *conn = *out = calloc(1, sizeof *conn);
    struct request_result *result = NULL;

    if (!conn || !conn_enter(conn))
        return GPUC_E_NO_MEMORY;

    gpuc_status st = pump_init(&conn->pump, options ? options : &GPUC_OPTIONS(), &conn->err);
    conn->pump.link.programs_dtypes = DTYPES_UP_TO(min_u64(last, GPUC_LAST_DTYPE));
    if (st == GPUC_OK)
        st = gpu_choice_apply(&conn->pump.link, greet_once, &conn->err);
    if (st == GPUC_OK)
        st = conn_run(conn, &wire_methods[METHOD_HELLO], &GPUC_REQUEST(0), &result);
    result_free(result);
    return conn_leave(conn, st);
}

void gpuc_close(gpuc_conn *conn)
{
    if (!conn || !conn_enter(conn))
        return;
    if (conn->gate.depth > 1) {
        /* This is a callback of a file call, which will go on using the connection. */
        conn_leave(conn, GPUC_OK);
        refusing_gate = &conn->gate;
        return;
    }
    pump_abandon(&conn->pump);
    pump_linger(&conn->pump);
    pump_reset(&conn->pump);
    poller_close(&conn->pump.link.poller);
    conn->pump.link.n_refs--;
    conn_leave(conn, GPUC_OK);
}

const char *gpuc_message(const gpuc_conn *conn)
{
    if (!conn)
        return "out of host memory";
    if (refusing_gate == &conn->gate)
        return "the connection is in use by another call: only one thread may use it at a time, "
               "and its callbacks may not use it";
    return conn->err.message;
}

const char *gpuc_socket_path(const gpuc_conn *conn)
{
    return conn ? conn->pump.link.address.sun_path : "";
}

const char *gpuc_store(const gpuc_conn *conn)
{
    return conn->seen_store.text;
}

gpuc_status gpuc_set_store(gpuc_conn *conn, const char *store)
{
    char *text = conn->seen_store.text;

    if (!conn_enter(conn))
        return GPUC_E_INVALID;
    if (!store || strlen(store) >= sizeof conn->seen_store.text)
        return conn_leave(conn, error_set(&conn->err, GPUC_E_INVALID, "that names no store"));
    memmove(text, store, strlen(store) + 1);
    return conn_leave(conn, GPUC_OK);
}
