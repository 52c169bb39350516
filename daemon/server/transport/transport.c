#include "server/transport/transport.h"

#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "backend/memfd.h"
#include "wire/socket.h"

gpuc_status transport_make_rings(struct transport *transport, int *fd, struct error *err)
{
    *fd = memfd_sealed("gpustage-rings", RINGS_BYTES);
    if (*fd < 0 || !rings_map(&transport->rings, *fd, RING_DAEMON))
        return error_set(err, GPUC_E_NO_MEMORY, "cannot make the rings: %s", memfd_strerror(errno));

    /* The first request comes with a bell, and that is how the daemon learns of the move. */
    rings_ask_for_bell(&transport->rings, (struct ring_wants){ .input = true });
    return GPUC_OK;
}

void transport_deinit(struct transport *transport)
{
    rings_unmap(&transport->rings);
}

/* recv has no room for control messages, so the kernel closes any descriptors that come along. */
static ssize_t transport_read_socket(struct transport *transport, char *to, size_t room)
{
    ssize_t size = recv(transport->fd, to, room, 0);

    transport->socket_ended |= size == 0;
    if (size < 0 && errno == EINTR)
        errno = EAGAIN;
    return size;
}

static ssize_t transport_read_ring(struct transport *transport, char *to, size_t room)
{
    ssize_t size = rings_read(&transport->rings, to, room);

    if (size < 0 || !rings_send_bell(&transport->rings, transport->fd)) {
        errno = EPIPE;
        return -1;
    }
    errno = EAGAIN;
    return size || transport->socket_ended ? size : -1;
}

ssize_t transport_receive(struct transport *transport, struct inbox *inbox, bool is_quiet)
{
    size_t room;
    char *space = inbox_space(inbox, &room);
    ssize_t size = 0;

    if (!space) {
        errno = ENOMEM;
        return -1;
    }
    if (!transport->uses_rings) {
        size = transport_read_socket(transport, space, room);
        transport->uses_rings = size > 0 && transport->rings.header && is_quiet &&
                                !inbox_size(inbox) && (unsigned char)*space == RING_BELL;
    }
    if (transport->uses_rings)
        size = transport_read_ring(transport, space, room);
    if (size > 0)
        inbox->end += (size_t)size;
    return size;
}

bool transport_hear_bells(struct transport *transport)
{
    char bells[256];

    return transport_read_socket(transport, bells, sizeof bells) >= 0 || errno == EAGAIN;
}

static ssize_t transport_write_socket(struct transport *transport, const struct iovec *parts,
                                      size_t n_parts, int *passed_fd)
{
    ssize_t sent = socket_send(transport->fd, parts, n_parts, *passed_fd);

    transport->socket_full = sent < 0 && errno == EAGAIN;
    if (sent > 0 && *passed_fd >= 0) {
        close(*passed_fd);
        *passed_fd = -1;
    }
    return transport->socket_full ? 0 : sent;
}

ssize_t transport_send(struct transport *transport, const struct iovec *parts, size_t n_parts,
                       int *passed_fd)
{
    if (!transport->uses_rings)
        return transport_write_socket(transport, parts, n_parts, passed_fd);

    /* A descriptor goes first, with a bell, so it is there when the client reads of it. */
    transport->ring_full = false;
    if (*passed_fd >= 0) {
        unsigned char bell = RING_BELL;
        ssize_t sent = transport_write_socket(transport, &(struct iovec){ &bell, 1 }, 1, passed_fd);

        if (sent <= 0)
            return sent;
    }

    ssize_t total = 0;
    for (size_t i = 0; i < n_parts && !transport->ring_full; i++) {
        ssize_t size = rings_write(&transport->rings, parts[i].iov_base, parts[i].iov_len);

        if (size < 0)
            return -1;
        total += size;
        transport->ring_full = (size_t)size < parts[i].iov_len;
    }
    return rings_send_bell(&transport->rings, transport->fd) ? total : -1;
}

bool transport_has_closed(const struct transport *transport)
{
    struct pollfd peer = { .fd = transport->fd };

    return poll(&peer, 1, 0) == 1;
}
