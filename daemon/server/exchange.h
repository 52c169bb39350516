/* One message from a client, and the reply that it gets. Loop thread. */
#pragma once

#include "server/request.h"

struct exchange {
    struct request request;
    uint32_t id;
    bool answered;       /* The reply is whole. After a success, that is before the clean-up. */
    bool sent, finished; /* It is freed once both hold. */
    bool fatal;          /* The stream cannot go on after this reply. */
    void (*done)(struct exchange *exchange);

    struct message *message;
    struct pack reply; /* If it has `failed`, there is no way to tell the client what happened. */
    int passed_fd;
    uint64_t inline_left_bytes;
    struct error err;
    TAILQ_ENTRY(exchange) link;
};

/* The next one in the session's inbox, or NULL if there is none yet. False if memory runs out. */
bool exchange_take(struct session *session, struct exchange **exchange);

/* `done` is called later, once the request has let go of everything. */
void exchange_start(struct exchange *exchange, void (*done)(struct exchange *exchange));
void exchange_free(struct exchange *exchange); /* Takes NULL. */

/* Let go of `passed_fd`, if there is one. */
void exchange_close_fd(struct exchange *exchange);
