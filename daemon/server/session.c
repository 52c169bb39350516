/*
 * Every event, on the socket, on the rings or at the end of a task, leads to session_pump. That
 * sends the replies that are ready, starts the requests that may start, and says what to watch for
 * next. It is also the only place where a session closes.
 */
#include "server/session.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "engine/lease.h"
#include "server/envelope.h"
#include "server/exchange.h"
#include "server/lookahead.h"
#include "wire/limits.h"

enum {
    READ_AHEAD_BYTES = 64 << 10,  /* How much is read behind a request that cannot start yet. */
    UNSENT_REPLY_BYTES = 1 << 20, /* Past this, the client must read before more requests start. */
    REPLIES_PER_WRITE = 32,
    SENT_BYTES_PER_TURN = 1 << 20, /* A client that keeps up could hold the loop for any time. */
    LEASES_PER_TURN = 1024, /* How many of a closing session's are ended in one turn of the loop. */
};

/* A session only moves down this list. */
enum session_state {
    SESSION_OPEN,
    SESSION_DRAINING, /* It starts nothing more, and closes once its replies are out. */
    SESSION_GONE,     /* Nobody is listening. It closes once its tasks have ended. */
};

struct session {
    struct caller caller;
    struct server_state *server;
    enum session_state state;

    struct transport transport;
    struct ring_watcher ring_watcher;
    uv_poll_t poll;
    int watched_events;
    bool half_closed;         /* The client will write no more. */
    bool input_ended;         /* And all that it wrote has been read. */
    bool awaits_room;         /* Some replies are ready, and could not be sent yet. */
    bool drop_unsent_replies; /* The daemon is stopping, and will not wait for room. */

    struct inbox inbox;
    struct lookahead lookahead;
    struct exchange *next;                          /* Taken from the inbox, but not started. */
    TAILQ_HEAD(exchange_queue, exchange) exchanges; /* Started, and not yet fully sent. */
    size_t n_exchanges, n_tasks;
    size_t sent_bytes;   /* Of the first exchange's reply. */
    size_t unsent_bytes; /* Of all the replies that are ready. */
};

static void session_pump(struct session *session);

static struct session *session_of(struct caller *caller)
{
    return CONTAINER_OF(caller, struct session, caller);
}

/* Ending */

static void session_free(struct session *session)
{
    free(session->caller.who.groups);
    free(session);
}

static void on_closed(uv_handle_t *poll)
{
    struct session *session = CONTAINER_OF(poll, struct session, poll);

    close(session->transport.fd);
    session_free(session);
}

static void session_close(struct session *session)
{
    struct exchange *exchange, *next;

    TAILQ_FOREACH_SAFE(exchange, &session->exchanges, link, next)
        exchange_free(exchange);
    exchange_free(session->next);
    inbox_deinit(&session->inbox);
    ring_watch_stop(&session->server->ring_watch, &session->ring_watcher);
    session->server->ring_watch.n_rings -= session->transport.rings.header != NULL;
    transport_deinit(&session->transport);
    engine_remove_caller(&session->caller);
    uv_close((uv_handle_t *)&session->poll, on_closed);
}

/* The session closes only once its tasks have ended. None of them waits for the client. */
static void session_wind_down(struct session *session, enum session_state state)
{
    struct exchange *exchange;

    if (state > session->state)
        session->state = state;
    TAILQ_FOREACH(exchange, &session->exchanges, link)
        if (!exchange->answered)
            task_interrupt(&exchange->task, state == SESSION_GONE ? TASK_CANCELLED : TASK_STOPPING);
}

void sessions_stop(struct engine *engine)
{
    struct caller *caller, *next;

    TAILQ_FOREACH_SAFE(caller, &engine->callers, link, next) {
        session_of(caller)->drop_unsent_replies = true;
        session_wind_down(session_of(caller), SESSION_DRAINING);
        session_pump(session_of(caller));
    }
}

/* Replies */

/* A request that a stop has cut short has an empty reply, and no later reply may take its place. */
static bool exchange_has_reply(const struct exchange *exchange)
{
    return exchange->answered && exchange->reply.pack.size;
}

/*
 * The replies at the front that are ready. One with a descriptor must start a write, so that the
 * descriptor travels with the first byte of its own reply.
 */
static size_t session_gather(struct session *session, struct iovec parts[REPLIES_PER_WRITE])
{
    struct exchange *exchange;
    size_t n_parts = 0;

    TAILQ_FOREACH(exchange, &session->exchanges, link) {
        const struct pack *reply = &exchange->reply.pack;
        size_t skipped = n_parts ? 0 : session->sent_bytes;

        if (!exchange_has_reply(exchange) || n_parts == REPLIES_PER_WRITE ||
            (n_parts && exchange->reply.fd >= 0))
            break;
        parts[n_parts++] = (struct iovec){ reply->bytes + skipped, reply->size - skipped };
    }
    return n_parts;
}

/*
 * The transport has taken `size` more bytes. Drop the exchanges whose replies are now wholly out.
 */
static void session_note_sent(struct session *session, size_t size)
{
    struct exchange *first = TAILQ_FIRST(&session->exchanges);

    session->unsent_bytes -= size;
    session->sent_bytes += size;
    for (struct exchange *next;
         first && exchange_has_reply(first) && session->sent_bytes >= first->reply.pack.size;
         first = next) {
        next = TAILQ_NEXT(first, link);
        session->sent_bytes -= first->reply.pack.size;
        TAILQ_REMOVE(&session->exchanges, first, link);
        session->n_exchanges--;
        first->sent = true;
        if (first->task_ended)
            exchange_free(first);
    }
}

static void session_flush(struct session *session)
{
    struct iovec parts[REPLIES_PER_WRITE];
    size_t n_parts, total_bytes = 0;

    session->awaits_room = false;
    while (session->state != SESSION_GONE && (n_parts = session_gather(session, parts))) {
        ssize_t sent = transport_send(&session->transport, parts, n_parts,
                                      &TAILQ_FIRST(&session->exchanges)->reply.fd);
        bool is_full = transport_is_full(&session->transport);

        if (sent < 0 || (!sent && is_full && session->drop_unsent_replies)) {
            session_wind_down(session, SESSION_GONE);
            return;
        }
        session_note_sent(session, (size_t)sent);
        total_bytes += (size_t)sent;
        if ((is_full || total_bytes >= SENT_BYTES_PER_TURN) && !session->drop_unsent_replies) {
            session->awaits_room = true;
            return;
        }
    }

    const struct exchange *first = TAILQ_FIRST(&session->exchanges);
    if (first && first->answered && !exchange_has_reply(first))
        session_wind_down(session, SESSION_GONE);
}

static void on_reply_ready(struct outgoing *reply)
{
    struct exchange *exchange = CONTAINER_OF(reply, struct exchange, reply);
    struct session *session = session_of(exchange->task.caller);

    if (exchange->answered)
        return;
    exchange->answered = true;
    session->unsent_bytes += reply->pack.size;
    if (exchange->malformed && session->state == SESSION_OPEN) /* A large one shows it only now. */
        session->state = SESSION_DRAINING;
    if (reply->pack.failed) {
        log_warning("no memory for a reply; closing the connection of process %d",
                    session->caller.who.pid);
        session_wind_down(session, SESSION_GONE);
    }
    session_flush(session);
}

/* Requests */

static void on_task_done(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct session *session = session_of(task->caller);

    session->n_tasks--;
    exchange->task_ended = true;
    if (exchange->sent)
        exchange_free(exchange);
    device_stay_awake(session->caller.engine->device);
    session_pump(session);
}

/* Requests run one at a time, but for a run of pieces or reads with pinned buffers. */
static bool session_may_start(const struct session *session, const struct exchange *next)
{
    const struct exchange *last = TAILQ_LAST(&session->exchanges, exchange_queue);

    if (session->n_exchanges == WIRE_REQUESTS_IN_FLIGHT ||
        session->unsent_bytes > UNSENT_REPLY_BYTES)
        return false;
    /* An unsent descriptor stays open in the daemon, so a client may cause only one at a time. */
    if (!session->n_tasks)
        return !last || last->reply.fd < 0;
    /* With no `last`, the task has sent its reply and is still cleaning up. */
    return last && next->task.overlaps && last->task.overlaps &&
           next->request.params.method == last->request.params.method;
}

/* Cancel each request with this msgpack-RPC id that has been taken, and has no answer yet. */
static void session_cancel(struct session *session, uint32_t request_id)
{
    struct exchange *exchange;

    TAILQ_FOREACH(exchange, &session->exchanges, link)
        if (exchange->id == request_id && !exchange->answered)
            task_interrupt(&exchange->task, TASK_CANCELLED);
    if (session->next && session->next->id == request_id)
        task_interrupt(&session->next->task, TASK_CANCELLED);
}

/* Make the inbox's first message `next`, if all of it has come. */
static void session_take_next(struct session *session)
{
    size_t size_before = inbox_size(&session->inbox);
    struct exchange *taken;
    uint32_t request_id;

    if (!exchange_take(&session->inbox, &session->caller, session->server, &taken))
        session_wind_down(session, SESSION_DRAINING);
    if (!taken)
        return;
    taken->request.transport = &session->transport;

    if (lookahead_note_taken(&session->lookahead, size_before - inbox_size(&session->inbox),
                             taken->id))
        task_interrupt(&taken->task, TASK_CANCELLED);

    struct envelope envelope = { taken->id, taken->request.method_name, taken->request.params_map };
    if (envelope_is_cancel(&envelope, &request_id))
        session_cancel(session, request_id);
    session->next = taken;
}

/* Act on the cancels that are behind a request which cannot start yet. */
static void session_look_ahead(struct session *session)
{
    uint32_t request_id;

    while (session->state == SESSION_OPEN && session->next && !session->next->malformed &&
           lookahead_find_cancel(&session->lookahead, &session->inbox, &request_id))
        session_cancel(session, request_id);
}

static void session_start_requests(struct session *session)
{
    while (session->state == SESSION_OPEN) {
        if (!session->next)
            session_take_next(session);
        if (!session->next && session->input_ended)
            session->state = SESSION_DRAINING;
        if (!session->next || !session_may_start(session, session->next))
            return;

        struct exchange *exchange = session->next;
        exchange->reply.send = on_reply_ready;
        exchange->task.done = on_task_done;
        exchange->request.started_ns = clock_now_ns();
        if (!task_start(&exchange->task, &session->caller.engine->runner)) {
            session_wind_down(session, SESSION_DRAINING);
            return;
        }

        session->next = NULL;
        TAILQ_INSERT_TAIL(&session->exchanges, exchange, link);
        session->n_exchanges++;
        session->n_tasks++;
        session->caller.n_requests++;
        if (exchange->malformed)
            session->state = SESSION_DRAINING;
    }
}

static bool session_wants_input(const struct session *session)
{
    return session->state == SESSION_OPEN && !session->input_ended &&
           (!session->next || inbox_size(&session->inbox) < READ_AHEAD_BYTES);
}

static void session_read(struct session *session)
{
    ssize_t size = transport_receive(&session->transport, &session->inbox,
                                     !session->next && !session->n_exchanges);

    if (size == 0)
        session->input_ended = true;
    else if (size < 0 && errno != EAGAIN)
        session_wind_down(session, errno == ENOMEM ? SESSION_DRAINING : SESSION_GONE);
}

static void on_rings_ready(struct ring_watcher *watcher)
{
    struct session *session = CONTAINER_OF(watcher, struct session, ring_watcher);

    if (session_wants_input(session))
        session_read(session);
    device_stay_awake(session->caller.engine->device);
    session_pump(session);
}

/* The socket is readable, on a connection that uses its rings. */
static void session_hear_bell(struct session *session)
{
    struct transport *transport = &session->transport;

    /* The request comes first. The bell stays in the socket, and is read in the next turn. */
    if (session_wants_input(session) && session->ring_watcher.state != WATCHER_BUSY &&
        rings_are_ready(&transport->rings, (struct ring_wants){ .input = true }))
        session_read(session);
    else if (!transport_hear_bells(transport))
        session_wind_down(session, SESSION_GONE);
}

static void on_socket_event(uv_poll_t *poll, int status, int events)
{
    struct session *session = CONTAINER_OF(poll, struct session, poll);
    bool may_have_closed = events & (UV_DISCONNECT | UV_PRIORITIZED);

    if (status < 0 || (may_have_closed && transport_has_closed(&session->transport)))
        session_wind_down(session, SESSION_GONE);
    else if ((events & UV_READABLE) && session->transport.uses_rings)
        session_hear_bell(session);
    else if (events & UV_READABLE)
        session_read(session);
    session->half_closed |= (events & UV_DISCONNECT) != 0;
    device_stay_awake(session->caller.engine->device);
    session_pump(session);
}

/* Close a session that has no task left. If it has many leases, that takes several turns. */
static void session_finish(struct session *session)
{
    size_t n_before = session->caller.n_leases;
    struct lease *lease;

    /* The mapping of a pack counts as many. */
    while (n_before - session->caller.n_leases < LEASES_PER_TURN &&
           (lease = RB_ROOT(&session->caller.leases)))
        lease_end(&session->caller, lease, false);
    if (!session->caller.n_leases) {
        session_close(session);
        return;
    }

    /* A socket that is shut down reports a hang-up in every turn, which leads back here. */
    session->state = SESSION_GONE;
    ring_watch_stop(&session->server->ring_watch, &session->ring_watcher);
    shutdown(session->transport.fd, SHUT_RDWR);
    uv_poll_start(&session->poll, UV_DISCONNECT, on_socket_event);
}

/* Say what the next event is to be, on the socket and on the rings. */
static void session_watch(struct session *session)
{
    const struct transport *transport = &session->transport;
    const struct exchange *last = TAILQ_LAST(&session->exchanges, exchange_queue);
    struct ring_watch *ring_watch = &session->server->ring_watch;
    bool wants_input = session_wants_input(session);
    bool awaits_socket = session->awaits_room && (!transport->uses_rings || transport->socket_full);

    /*
     * After a half close, UV_DISCONNECT would fire for ever. UV_PRIORITIZED is watched in its
     * place: it never fires by itself, but epoll still reports a full hang-up through it.
     */
    int events =
        (session->half_closed ? UV_PRIORITIZED : UV_DISCONNECT) |
        ((transport->uses_rings ? !transport->socket_ended : wants_input) ? UV_READABLE : 0) |
        (awaits_socket ? UV_WRITABLE : 0);
    if (session->state == SESSION_GONE)
        events = 0;
    if (events != session->watched_events)
        uv_poll_start(&session->poll, events, on_socket_event);
    session->watched_events = events;

    const struct method *running = session->n_tasks && last ? last->request.params.method : NULL;
    struct ring_activity activity = {
        .wants = { .input = wants_input, .room = session->awaits_room && !awaits_socket },
        .is_working = running && !running->waits,
        .is_copying = session->caller.pinned_bytes != 0,
    };
    if (session->state == SESSION_GONE)
        ring_watch_stop(ring_watch, &session->ring_watcher);
    else if (transport->uses_rings)
        ring_watch_start(ring_watch, &session->ring_watcher, activity);
}

static void session_pump(struct session *session)
{
    session_flush(session);
    session_start_requests(session);
    /*
     * A ring gives no sign of its end, so once the socket has ended, it is read until it is empty.
     */
    while (session->transport.socket_ended && session_wants_input(session)) {
        session_read(session);
        session_start_requests(session);
    }
    session_look_ahead(session);

    bool all_sent = session->state == SESSION_DRAINING && !session->n_exchanges;
    if (!session->n_tasks && (all_sent || session->state == SESSION_GONE))
        session_finish(session);
    else
        session_watch(session);
}

/* Opening */

static gpuc_status credentials_read(struct credentials *who, int fd, struct error *err)
{
    struct ucred peer;
    socklen_t size = sizeof peer;

    if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return error_set(err, GPUC_E_DENIED, "cannot tell who is connecting: %m");
    *who = (struct credentials){ .pid = peer.pid, .uid = peer.uid, .gid = peer.gid };

    /* Asked with no room, the kernel fails with ERANGE and gives the size, if there are groups. */
    size = 0;
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE)
        return GPUC_OK;
    who->groups = malloc(size);
    if (!who->groups)
        return error_no_memory(err);
    if (getsockopt(fd, SOL_SOCKET, SO_PEERGROUPS, who->groups, &size) == 0)
        who->n_groups = size / sizeof(gid_t);
    return GPUC_OK;
}

gpuc_status session_open(struct server_state *server, int fd, struct error *err)
{
    struct engine *engine = server->engine;
    struct session *session = malloc(sizeof *session);
    if (!session)
        return error_no_memory(err);

    *session = (struct session){
        .server = server,
        .transport.fd = fd,
        .ring_watcher = { &session->transport.rings, on_rings_ready },
        .inbox.limits = { WIRE_MESSAGE_BYTES, WIRE_MESSAGE_ITEMS },
    };
    TAILQ_INIT(&session->exchanges);

    gpuc_status st = credentials_read(&session->caller.who, fd, err);
    if (st == GPUC_OK)
        st = access_admit(&engine->store->access, &session->caller.who, err);
    if (st == GPUC_OK)
        st = engine_add_caller(engine, &session->caller, err);
    if (st == GPUC_OK && uv_poll_init(engine->device->loop, &session->poll, fd) < 0) {
        engine_remove_caller(&session->caller);
        st = error_set(err, GPUC_E_NO_MEMORY, "cannot watch another connection");
    }
    if (st != GPUC_OK) {
        session_free(session);
        return st;
    }
    accounts_name(&server->accounts, ACCOUNT_USER, session->caller.who.uid); /* Starts a lookup. */
    device_wake_with(engine->device, fd);
    session_pump(session);
    return GPUC_OK;
}
