/*
 * The client's end of its lifeline, which keeps its temporary vectors alive while it has no socket.
 * Runs on the thread that uses the connection, but for the minder.
 *
 * Usually that is the write end of a pipe, which is only held. Where no descriptor comes, the
 * daemon waits a few seconds for the token instead. An idle program would miss that, so a thread,
 * the minder, keeps a socket of its own with the token on it.
 */
#pragma once

#include <pthread.h>

#include "lib/link/channel.h"

/* On the present socket. */
enum lifeline_state {
    LIFELINE_UNNAMED,
    LIFELINE_NAMED,   /* The token has been sent. */
    LIFELINE_SETTLED, /* The daemon knows how to tell that this client is still there. */
};

struct lifeline_end {
    uint64_t token; /* 0 until it is first needed. */
    enum lifeline_state state;
    int pipe_fd;

    struct minder {
        bool is_running;
        pthread_t thread;
        int stop_fd;
        const struct sockaddr_un *address;
        struct channel channel;
    } minder;
};

void lifeline_end_init(struct lifeline_end *end);

/* Let go, so that the temporary vectors go. A later request starts a new lifeline. */
void lifeline_end_reset(struct lifeline_end *end, bool forked);

/* Close this process's descriptors. Safe in a fork handler. */
void lifeline_end_close_fds(struct lifeline_end *end);

/*
 * Send the token, if this socket has not had it. A request that makes a temporary vector must wait
 * for LIFELINE_SETTLED: until then, the vector could go with the socket.
 */
gpuc_status lifeline_end_name(struct lifeline_end *end, struct channel *channel, struct error *err);

/* Take the reply to a message that was sent FOR_LIFELINE. `address` must outlast `end`. */
gpuc_status lifeline_end_receive(struct lifeline_end *end, struct channel *channel,
                                 const struct sockaddr_un *address, struct reply *reply,
                                 struct error *err);
