/*
 * The bytes of one connection, in and out. They go through its socket, until the client moves to
 * the rings that it has asked for. After that the socket carries only bells, descriptors and the
 * news that the client has gone. Nothing here blocks. Loop thread.
 */
#pragma once

#include <sys/uio.h>

#include "wire/inbox.h"
#include "wire/ring.h"

/* Zero it, and set `fd`, which stays the caller's to close. */
struct transport {
    int fd;
    struct rings rings;
    bool uses_rings;
    bool socket_ended; /* The client will write no more to the socket, and all of it was read. */
    bool socket_full;  /* The last send stopped for want of room in the socket. */
    bool ring_full;    /* Or in the ring. */
};

/* Make the rings, and give a descriptor for the client, which the caller closes. */
gpuc_status transport_make_rings(struct transport *transport, int *fd, struct error *err);
void transport_deinit(struct transport *transport);

/*
 * Add what has come to the inbox, with one read. As recv does, it gives the number of bytes, or 0
 * at the end of the input, or -1 and errno: EAGAIN if nothing has come. `is_quiet` says that the
 * client has had all its answers, which is when it may move to its rings.
 */
ssize_t transport_receive(struct transport *transport, struct inbox *inbox, bool is_quiet);

/* With rings: empty the socket of its bells. False if it has failed. */
bool transport_hear_bells(struct transport *transport);

/*
 * Send as much as there is room for, and give how much, or -1 if the client cannot be reached.
 * `*passed_fd`, unless it is -1, goes with the first byte or ahead of it, and is then closed.
 */
ssize_t transport_send(struct transport *transport, const struct iovec *parts, size_t n_parts,
                       int *passed_fd);

static inline bool transport_is_full(const struct transport *transport)
{
    return transport->socket_full || transport->ring_full;
}

/* False for a peer that has only shut down its writing side, and still wants its replies. */
bool transport_has_closed(const struct transport *transport);
