/* One connection: it reads requests, and starts and answers them in order. Loop thread. */
#pragma once

#include "server/server.h"
#include "wire/inbox.h"

enum session_state {
    SESSION_OPEN,
    SESSION_DRAINING, /* It starts nothing more, and closes once its replies are out. */
    SESSION_GONE,     /* Nobody is listening. It closes once its requests have ended. */
};

struct session {
    struct server *server;
    struct caller caller;
    uint64_t id, opened_ns, n_requests;
    TAILQ_ENTRY(session) link;

    enum session_state state;
    int fd;
    uv_poll_t poll;
    int events;
    bool half_closed; /* The client will write no more. */
    bool input_ended; /* And all that it wrote has been read. */
    bool blocked;     /* The socket has no room for the replies that wait. */
    bool hasty;       /* Replies that the socket does not take at once are dropped. */

    struct inbox inbox;
    struct exchange *held;                          /* Decoded, and waiting for those before it. */
    TAILQ_HEAD(exchange_queue, exchange) exchanges; /* Started, and not yet fully answered. */
    size_t n_exchanges, n_running;
    size_t sent_bytes;    /* Of the first one's reply. */
    size_t waiting_bytes; /* In all the finished replies. */
};

/* Takes `fd` on success. The session frees itself. */
gpuc_status session_open(struct server *server, int fd, struct error *err);

/* The exchange's reply is whole: send what can be sent. */
void session_answer(struct session *session, struct exchange *exchange);

/* For a shutdown. */
void session_stop(struct session *session);
