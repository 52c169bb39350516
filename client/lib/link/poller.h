/*
 * The descriptor of gpuc_fd. It is an epoll set that holds the present socket and a timer, so it
 * stays the same when the socket is replaced. Runs on the thread that uses the connection.
 */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

struct poller {
    int fd; /* -1 until the program asks for it. */
    int timer_fd;
    int watched_fd;
    uint32_t watched_events;
    uint64_t wake_ns;
};

void poller_init(struct poller *poller);
gpuc_status poller_open(struct poller *poller, struct error *err);

/* Safe in a fork handler: the parent's copy goes on working. */
void poller_close(struct poller *poller);

/* Watch a socket for these events of poll. Pass -1 before it closes. False if epoll refuses. */
bool poller_watch(struct poller *poller, int fd, short events);

/* Make the descriptor readable from this time on. UINT64_MAX means never. */
void poller_wake_at(struct poller *poller, uint64_t wake_ns);
