/* The test's own daemon stops answering, or dies and is started again by its keeper. */
#include <poll.h>
#include <stdio.h>

#include "case.h"

static pid_t daemon_pid(gpuc_conn *conn)
{
    return (pid_t)STATS("pid");
}

/* Returns once its loop has stopped. */
static void daemon_freeze(pid_t pid)
{
    char path[64], line[512];

    CHECK(kill(pid, SIGSTOP) == 0);
    snprintf(path, sizeof path, "/proc/%d/stat", (int)pid);
    do {
        FILE *stat = fopen(path, "re");
        CHECK(stat && fgets(line, sizeof line, stat));
        fclose(stat);
    } while (!strstr(line, ") T "));
}

/* Returns once its sockets have closed. */
static void daemon_kill(pid_t pid)
{
    CHECK(kill(pid, SIGKILL) == 0);
    while (kill(pid, 0) == 0)
        usleep(1000);
}

CASE(restart_an_idle_connection_and_its_buffer_go_on_working)
{
    gpuc_buffer *buffer;

    OK(gpuc_buffer_new(conn, 2 * MIB, &buffer));
    pattern_fill(buffer->data, 2 * MIB, 1);
    put_pattern(conn, "old", MIB, 2);
    daemon_kill(daemon_pid(conn));

    OK(gpuc_put(conn, "new", BYTES(2 * MIB), buffer->data));
    check_vector(conn, "new", 2 * MIB, 1);
    OK(gpuc_get(conn, "old", buffer->data, MIB));
    OK(gpuc_put(conn, "new", BYTES(MIB), buffer->data));
    check_vector(conn, "new", MIB, 2);
    gpuc_buffer_free(buffer);
}

CASE(restart_reads_are_repeated_and_unanswered_writes_are_not)
{
    static const char *const programs[] = { "v == 1", "v = v + 1", "_t = v + 1; sum(_t)" };
    gpuc_result *result = NULL;
    int fd;

    OK(gpuc_fd(conn, &fd));
    put_pattern(conn, "v", 100, 1);

    pid_t pid = daemon_pid(conn);
    daemon_freeze(pid);
    for (size_t i = 0; i < LENGTH(programs); i++)
        OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_EVAL, .program = programs[i])));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_STAT, .name = "v")));
    daemon_kill(pid);

    next_is(conn, GPUC_E_DISCONNECTED); /* Repeated, it might see the write that followed it. */
    next_is(conn, GPUC_E_OUTCOME_UNKNOWN);
    while (!result) {
        CHECK(poll(&(struct pollfd){ fd, POLLIN }, 1, -1) == 1);
        gpuc_next(conn, 0, &result);
    }
    CHECK(result->status == GPUC_OK && result->n_values == 1);
    gpuc_result_free(result);
    next_is(conn, GPUC_OK);
    check_vector(conn, "v", 100, 1);
}

CASE(restart_a_query_is_repeated_whatever_it_assigns)
{
    gpuc_result *result;

    OK(gpuc_eval(conn, "v = arange(4)", NULL, 0, NULL));

    pid_t pid = daemon_pid(conn);
    daemon_freeze(pid);
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_QUERY, .program = "v = v + 1; v[0] = 5; sum(v)")));
    daemon_kill(pid);

    OK(gpuc_next(conn, GPUC_FOREVER, &result));
    CHECK(result->status == GPUC_OK && *(const int64_t *)result->values[0]->data == 14);
    gpuc_result_free(result);
}

CASE(restart_a_value_can_be_bound_as_long_as_its_socket_lasts)
{
    gpuc_conn *other = connect_with(NULL);
    gpuc_result *first, *second;

    OK(gpuc_query(conn, "ones(2**20, u8), 3", NULL, 0, &first));
    gpuc_binding bindings[] = { gpuc_bind_value("a", first->values[0]),
                                gpuc_bind_value("k", first->values[1]) };
    OK(gpuc_query(conn, "sum(a * k)", bindings, 2, &second));
    CHECK(*(const uint64_t *)second->values[0]->data == 3 << 20);
    CHECK(STATS("roads", "pinned", "down_bytes") == 0);
    CHECK(gpuc_query(other, "a", bindings, 1, NULL) == GPUC_E_INVALID);

    daemon_kill(daemon_pid(conn));
    EXPECT(GPUC_E_DISCONNECTED, gpuc_query(conn, "a", bindings, 1, NULL));
    OK(gpuc_query(conn, "k", bindings + 1, 1, NULL));
    gpuc_result_free(first);
    gpuc_result_free(second);
    gpuc_close(other);
}

struct saboteur {
    pid_t victim;
    unsigned char *bytes;
    uint64_t next;
};

static void kill_once(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct saboteur *saboteur = context;

    if (saboteur->victim && done_bytes < total_bytes)
        daemon_kill(saboteur->victim);
    saboteur->victim = 0;
}

static gpuc_status take_in_order(void *context, uint64_t offset, void *bytes, size_t size)
{
    struct saboteur *saboteur = context;

    CHECK(offset == saboteur->next);
    memcpy(saboteur->bytes + offset, bytes, size);
    saboteur->next += size;
    return GPUC_OK;
}

CASE(restart_a_transfer_that_is_cut_goes_on)
{
    size_t size = 48 * MIB; /* More than is staged at once, so the end is not asked for yet. */
    unsigned char *expected = pattern_new(size, 1), *actual = pattern_new(size, 2);
    struct saboteur saboteur = { daemon_pid(conn), actual };
    gpuc_request request =
        GPUC_REQUEST(GPUC_APPEND, .name = "v", .type = BYTES(size),
                     .io = gpuc_io_memory(expected, size), .progress = kill_once, .tag = &saboteur);

    OK(gpuc_call(conn, &request, NULL));

    request.method = GPUC_GET;
    request.type = NULL;
    const gpuc_io sinks[] = { gpuc_io_memory(actual, size),
                              gpuc_io_callback(take_in_order, &saboteur, size) };
    for (size_t i = 0; i < LENGTH(sinks); i++) {
        memset(actual, 0, size);
        saboteur.victim = daemon_pid(conn);
        request.io = sinks[i];
        OK(gpuc_call(conn, &request, NULL));
        CHECK(memcmp(actual, expected, size) == 0);
    }

    /* A source that cannot be read again fails, with nothing changed. */
    saboteur = (struct saboteur){ daemon_pid(conn), actual };
    request.method = GPUC_APPEND;
    request.type = BYTES(size);
    EXPECT(GPUC_E_DISCONNECTED, gpuc_call(conn, &request, NULL));
    check_vector(conn, "v", size, 1);
    CHECK(STATS("restarts") == 4);
    free(expected);
    free(actual);
}

CASE(restart_a_value_is_found_again_only_at_its_own_version)
{
    unsigned char *expected = pattern_new(MIB, 1), *actual = pattern_new(MIB, 2);
    gpuc_result *vector, *computed;

    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = "v"), &vector));
    OK(gpuc_eval(conn, "v + 1", NULL, 0, &computed));
    daemon_kill(daemon_pid(conn));

    OK(gpuc_read(conn, vector->values[0], 5, actual, MIB - 5));
    CHECK(memcmp(actual, expected + 5, MIB - 5) == 0);
    EXPECT(GPUC_E_DISCONNECTED, gpuc_read(conn, computed->values[0], 0, actual, MIB));
    put_pattern(conn, "v", MIB, 3);
    EXPECT(GPUC_E_CHANGED, gpuc_read(conn, vector->values[0], 0, actual, MIB));
    gpuc_result_free(vector);
    gpuc_result_free(computed);
    free(expected);
    free(actual);
}

CASE(restart_can_be_declined)
{
    gpuc_conn *strict = connect_with(&GPUC_OPTIONS(.flags = GPUC_NO_RECONNECT));

    OK(gpuc_submit(strict, &GPUC_REQUEST(GPUC_WAIT, .name = "never")));
    daemon_kill(daemon_pid(conn));
    next_is(strict, GPUC_E_DISCONNECTED);
    gpuc_close(strict);
}

CASE(restart_is_not_needed_after_a_timeout)
{
    unsigned char *expected = pattern_new(MIB, 2);
    pid_t pid = daemon_pid(conn);
    gpuc_buffer *buffer;
    gpuc_conn *late;

    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_buffer_new(conn, MIB, &buffer));
    daemon_freeze(pid);
    EXPECT(GPUC_E_TIMEOUT,
           CALL(GPUC_GET, .name = "v", .io = gpuc_io_memory(buffer->data, MIB), .timeout_ms = 20));
    pattern_fill(buffer->data, MIB, 2); /* The caller's again, whatever the daemon does next. */
    EXPECT(GPUC_E_TIMEOUT, CALL(GPUC_RM, .name = "v", .timeout_ms = 20));
    EXPECT(GPUC_E_TIMEOUT, gpuc_connect(&GPUC_OPTIONS(.timeout_ms = 20), &late));
    gpuc_close(late);
    CHECK(kill(pid, SIGCONT) == 0);
    check_vector(conn, "v", MIB, 1);
    CHECK(memcmp(buffer->data, expected, MIB) == 0);

    daemon_freeze(pid);
    EXPECT(GPUC_E_OUTCOME_UNKNOWN, CALL(GPUC_RM, .name = "v", .timeout_ms = 1000));
    CHECK(kill(pid, SIGCONT) == 0);
    CHECK(STATS("restarts") == 0);
    gpuc_buffer_free(buffer);
    free(expected);
}

CASE(a_program_that_is_called_off_while_it_waits_for_its_loan_never_runs)
{
    static const char bytes[64 << 10];
    gpuc_binding x = gpuc_bind_array("x", BYTES(sizeof bytes), bytes);
    gpuc_request assign =
        GPUC_REQUEST(GPUC_EVAL, .program = "y = x", .bindings = &x, .n_bindings = 1, .tag = &x);

    OK(gpuc_submit(conn, &assign));
    gpuc_withdraw(conn, &x);
    next_is(conn, GPUC_E_CANCELLED);
    EXPECT(GPUC_E_NOT_FOUND, gpuc_rm(conn, "y"));

    OK(gpuc_call(conn, &assign, NULL));
    OK(gpuc_rm(conn, "y"));
}
