#include "server/server.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#include "server/request/reply.h"
#include "server/session.h"
#include "wire/socket.h"

enum {
    ACCEPTS_PER_TURN = 64,
    PAUSE_MS = 100,
    MAX_FDS = 65536,
    SPARE_FDS = 256, /* For the driver, the loop, the kernel cache and unsent replies. */
};

static void refuse(int fd, const struct error *err)
{
    struct pack reply = { 0 };

    log_debug("refused a connection: %s", err->message);
    reply_begin_error(&reply, 0, err);
    pack_nil(&reply);
    if (!reply.failed)
        socket_send(fd, &(struct iovec){ reply.bytes, reply.size }, 1, -1);
    pack_deinit(&reply);
    close(fd);
}

void server_admit(struct server *server, int fd)
{
    struct error err;
    gpuc_status st =
        server->state.engine->n_callers < server->session_limit
            ? session_open(&server->state, fd, &err)
            : error_set(&err, GPUC_E_LIMIT, "the daemon is at its limit of %zu connections",
                        server->session_limit);

    if (st != GPUC_OK)
        refuse(fd, &err);
}

static void on_connection(uv_poll_t *listener, int status, int events);

static void on_pause_over(uv_timer_t *pause)
{
    uv_poll_start(&CONTAINER_OF(pause, struct server, pause)->listener, UV_READABLE, on_connection);
}

static void on_connection(uv_poll_t *listener, int status, int events)
{
    struct server *server = CONTAINER_OF(listener, struct server, listener);

    (void)status, (void)events;
    for (unsigned n = 0; n < ACCEPTS_PER_TURN; n++) {
        int fd = accept4(server->listener_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

        if (fd >= 0) {
            server_admit(server, fd);
        } else if (errno == EAGAIN) {
            return;
        } else if (errno != EINTR && errno != ECONNABORTED) {
            /* The socket stays readable, so trying again at once would spin. */
            log_warning("cannot accept a connection: %m");
            uv_poll_stop(listener);
            uv_timer_start(&server->pause, on_pause_over, PAUSE_MS, 0);
            return;
        }
    }
}

static uint64_t fd_limit(void)
{
    struct rlimit files = { .rlim_cur = 1024 };

    getrlimit(RLIMIT_NOFILE, &files);
    return min_u64(files.rlim_cur, MAX_FDS);
}

/* Connections must not take the descriptors that vectors and buffers need. */
static size_t session_limit(const struct store *store)
{
    uint64_t others = store->heap.allocation_limit + POOL_MAX_SEGMENTS + SPARE_FDS;

    return fd_limit() - min_u64(others, fd_limit() / 2);
}

gpuc_status server_init(struct server *server, struct engine *engine, int listener_fd,
                        struct error *err)
{
    uv_loop_t *loop = engine->device->loop;
    uint64_t run;

    *server = (struct server){
        .state = { .engine = engine, .started_ns = clock_now_ns() },
        .session_limit = session_limit(engine->store),
    };
    TAILQ_INIT(&server->state.requests);
    if (getentropy(&run, sizeof run) < 0)
        return error_set(err, GPUC_E_UNAVAILABLE, "cannot get random bytes: %m");
    snprintf(server->state.run_id, sizeof server->state.run_id, "%016" PRIx64, run);

    /*
     * libuv aborts if it cannot grow its table of descriptors. Giving the listener a number near
     * the limit makes it grow that table now, once and for all.
     */
    server->listener_fd = fcntl(listener_fd, F_DUPFD_CLOEXEC, (int)fd_limit() - 3);

    int result = server->listener_fd < 0
                     ? -errno
                     : uv_poll_init(loop, &server->listener, server->listener_fd);
    if (result < 0) {
        close(server->listener_fd);
        return error_set(err, GPUC_E_UNAVAILABLE, "cannot listen: %s", uv_strerror(result));
    }

    gpuc_status st = ring_watch_init(&server->state.ring_watch, engine->device, err);
    if (st == GPUC_OK && (st = accounts_init(&server->state.accounts, loop, err)) != GPUC_OK)
        ring_watch_deinit(&server->state.ring_watch);
    if (st != GPUC_OK) {
        uv_close((uv_handle_t *)&server->listener, NULL);
        close(server->listener_fd);
        return err->code;
    }
    /* `stats` does not wait for names, so look up the recovered vectors' owners now. */
    for (struct quota *quota = NULL; (quota = quotas_next(&engine->store->quotas, quota));)
        accounts_name(&server->state.accounts, ACCOUNT_USER, quota->uid);

    uv_timer_init(loop, &server->pause);
    uv_poll_start(&server->listener, UV_READABLE, on_connection);
    return GPUC_OK;
}

void server_replace_listener(struct server *server, int listener_fd)
{
    uv_poll_stop(&server->listener);
    dup3(listener_fd, server->listener_fd, O_CLOEXEC);
    uv_poll_start(&server->listener, UV_READABLE, on_connection);
}

void server_stop(struct server *server)
{
    uv_poll_stop(&server->listener);
    uv_timer_stop(&server->pause);
    sessions_stop(server->state.engine);
}

void server_deinit(struct server *server)
{
    uv_close((uv_handle_t *)&server->listener, NULL);
    close(server->listener_fd);
    uv_close((uv_handle_t *)&server->pause, NULL);
    ring_watch_deinit(&server->state.ring_watch);
    accounts_deinit(&server->state.accounts);
}
