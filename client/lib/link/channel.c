/* One socket to the daemon, and its rings. Runs on the thread that uses the connection. */
#include "lib/link/channel.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    SPINS = 64,
    KEPT_OUTBOX_BYTES = 2 << 20, /* A larger outbox is freed once it is empty. */
    /* Limits far above the largest reply that a daemon sends, which is a full batch of records. */
    REPLY_BYTES = 1 << 30,
    REPLY_ITEMS = 1 << 26,
};

void channel_init(struct channel *channel)
{
    *channel = (struct channel){ .fd = -1, .inbox.limits = { REPLY_BYTES, REPLY_ITEMS } };
}

int channel_open(struct channel *channel, const struct sockaddr_un *address)
{
    channel->fd = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (channel->fd < 0)
        return errno;
    if (connect(channel->fd, (const struct sockaddr *)address, sizeof *address) == 0)
        return 0;

    int cause = errno;
    channel_close_fds(channel);
    return cause;
}

void channel_take_rings(struct channel *channel, const struct reply *reply)
{
    uint64_t size_bytes;

    if (reply->fd >= 0 && object_u64(object_get(reply->result, "size"), &size_bytes) &&
        size_bytes == RING_BYTES)
        rings_map(&channel->rings, reply->fd, RING_CLIENT);
}

void channel_close_fds(struct channel *channel)
{
    int fd = channel->fd;

    rings_unmap(&channel->rings);
    channel->fd = -1;
    if (fd >= 0)
        close(fd);
    while (channel->n_fds)
        if ((fd = channel->fds[--channel->n_fds]) >= 0)
            close(fd);
}

void channel_close(struct channel *channel)
{
    /* Shut it down, so that the leases end even if a child still has a copy of the descriptor. */
    if (channel->fd >= 0)
        shutdown(channel->fd, SHUT_RDWR);
    channel_close_fds(channel);
    pack_deinit(&channel->outbox);
    inbox_deinit(&channel->inbox);
    channel_init(channel);
}

struct pack_map channel_begin(struct channel *channel, enum purpose purpose, enum method_id method)
{
    struct pack *outbox = &channel->outbox;

    channel->message_start = outbox->size;
    channel->last_id = purpose + (purpose == FOR_CALLER ? PURPOSE_COUNT * channel->serial++ : 0);
    pack_array(outbox, 4);
    pack_u64(outbox, WIRE_REQUEST);
    pack_u64(outbox, channel->last_id);
    pack_str(outbox, wire_methods[method].name);
    pack_array(outbox, 1);
    return pack_map(outbox);
}

void channel_abort(struct channel *channel)
{
    pack_truncate(&channel->outbox, channel->message_start);
}

gpuc_status channel_end(struct channel *channel, struct error *err)
{
    size_t size = channel->outbox.size - channel->message_start;
    gpuc_status st = GPUC_OK;

    if (channel->outbox.failed) {
        st = error_no_memory(err);
    } else if (size >= WIRE_MESSAGE_ITEMS) {
        /*
         * The daemon answers a message past its limits by closing the connection, so check first.
         * An item takes at least a byte, so a shorter message cannot pass either limit.
         */
        struct scan_limits limits = { WIRE_MESSAGE_BYTES, WIRE_MESSAGE_ITEMS };
        st = scan_resume(&(struct scan){ 0 }, channel->outbox.bytes + channel->message_start, size,
                         limits, err);
    }
    if (st != GPUC_OK)
        channel_abort(channel);
    return st;
}

static bool channel_has_rings(const struct channel *channel)
{
    return channel->rings.header;
}

/*
 * A write that was not sent can be repeated after a restart. A socket refuses bytes once its peer
 * has gone, and a ring does not, so this asks the socket afterwards, while the daemon is at work.
 */
static size_t channel_write_ring(struct channel *channel, struct iovec bytes)
{
    struct rings *rings = &channel->rings;
    uint64_t written_before = rings->out.count;
    ssize_t size = rings_write(rings, bytes.iov_base, bytes.iov_len);

    channel->broken = size < 0;
    if (size <= 0)
        return 0;

    struct pollfd peer = { .fd = channel->fd };
    if (rings->owes_bell ? rings_send_bell(rings, channel->fd) : poll(&peer, 1, 0) != 1)
        return (size_t)size;

    /* Only what the daemon took before it went can have had any effect. */
    channel->broken = true;
    if (poll(&peer, 1, 0) != 1)
        return (size_t)size;
    return min_u64(max_u64(rings->out.words->taken, written_before) - written_before, (size_t)size);
}

static size_t channel_write_socket(struct channel *channel, struct iovec bytes)
{
    ssize_t size = socket_send(channel->fd, &bytes, 1, -1);

    channel->broken = size < 0 && errno != EAGAIN;
    return size < 0 ? 0 : (size_t)size;
}

void channel_flush(struct channel *channel)
{
    if (!channel_unsent(channel) || channel->broken)
        return;

    struct iovec rest = { channel->outbox.bytes + channel->outbox_sent, channel_unsent(channel) };
    size_t sent = channel_has_rings(channel) ? channel_write_ring(channel, rest)
                                             : channel_write_socket(channel, rest);
    channel->sent_bytes += sent;
    channel->outbox_sent += sent;
    if (channel_unsent(channel))
        return;
    channel->outbox.size = channel->outbox_sent = 0;
    if (channel->outbox.capacity > KEPT_OUTBOX_BYTES)
        pack_deinit(&channel->outbox);
}

short channel_prepare_to_sleep(struct channel *channel)
{
    struct ring_wants wants = { .input = true, .room = channel_unsent(channel) };

    if (!channel_has_rings(channel))
        return wants.room ? POLLIN | POLLOUT : POLLIN;
    channel->expects_bell = true;
    return rings_ask_for_bell(&channel->rings, wants) ? POLLIN : 0;
}

/* So tight a loop sees a reply soonest, and leaves most of a shared core to its other thread. */
void channel_spin(const struct channel *channel)
{
    struct ring_wants wants = { .input = true, .room = channel_unsent(channel) };

    for (unsigned i = 0;
         i < SPINS && channel_has_rings(channel) && !rings_are_ready(&channel->rings, wants); i++)
        cpu_relax();
}

void channel_sleep(struct channel *channel, uint64_t until_ns)
{
    uint64_t now_ns = clock_now_ns();

    if (until_ns <= now_ns)
        return;

    struct pollfd watch = { channel->fd, channel_prepare_to_sleep(channel) };
    uint64_t left_ns = until_ns - now_ns;
    struct timespec left = { (time_t)(left_ns / 1000000000), (long)(left_ns % 1000000000) };
    if (watch.events)
        ppoll(&watch, 1, until_ns == UINT64_MAX ? NULL : &left, NULL);
}

/* Read the socket once, keep any descriptors that come, and give the number of bytes. */
static size_t channel_read_socket(struct channel *channel, char *to, size_t room)
{
    int fds[SOCKET_MAX_FDS];
    size_t n_fds;
    ssize_t size = socket_receive(channel->fd, to, room, fds, &n_fds);

    if (size == 0 || (size < 0 && errno != EAGAIN))
        channel->broken = true;
    for (size_t i = 0; i < n_fds; i++) {
        if (channel->n_fds < ARRAY_LEN(channel->fds))
            channel->fds[channel->n_fds++] = fds[i] < 0 ? FD_DROPPED : fds[i];
        else if (fds[i] >= 0)
            close(fds[i]);
    }
    return size < 0 ? 0 : (size_t)size;
}

/* True if there were any. */
static bool channel_hear_bells(struct channel *channel)
{
    char bells[256];

    return channel_read_socket(channel, bells, sizeof bells);
}

gpuc_status channel_receive(struct channel *channel, bool will_return, bool *received,
                            struct error *err)
{
    size_t room;
    char *space = inbox_space(&channel->inbox, &room);
    ssize_t size;

    *received = false;
    if (!space)
        return error_no_memory(err);

    if (channel_has_rings(channel)) {
        /* The socket comes first, so that all that was written before it closed is in the ring. */
        if (channel->expects_bell)
            rings_decline_bell(&channel->rings);
        if (channel->expects_bell)
            channel_hear_bells(channel);
        while (!will_return && channel_hear_bells(channel))
            continue; /* The socket's end may lie behind a bell. */
        channel->expects_bell = false;

        size = rings_read(&channel->rings, space, room);
        if (size < 0)
            return error_set(err, GPUC_E_PROTOCOL, "the ring from the daemon has been overwritten");
        channel->broken |= !rings_send_bell(&channel->rings, channel->fd);
    } else {
        size = (ssize_t)channel_read_socket(channel, space, room);
    }
    channel->inbox.end += (size_t)size;
    *received = size;
    return GPUC_OK;
}

/* False unless the message has the form [1, id, error, result]. */
static bool reply_decode(struct reply *reply)
{
    const msgpack_object *root = &reply->message->root;
    uint64_t kind, id;

    if (!object_is(root, MSGPACK_OBJECT_ARRAY) || root->via.array.size != 4)
        return false;

    const msgpack_object *items = root->via.array.ptr;
    if (!object_u64(&items[0], &kind) || kind != WIRE_REPLY || !object_u64(&items[1], &id))
        return false;
    reply->purpose = (enum purpose)(id % PURPOSE_COUNT);
    if (id >= PURPOSE_COUNT && reply->purpose != FOR_CALLER)
        return false;
    if (object_is(&items[2], MSGPACK_OBJECT_MAP))
        reply->error = &items[2];
    else if (object_is(&items[3], MSGPACK_OBJECT_MAP) && reply->purpose != FOR_NOTHING)
        reply->result = &items[3];
    return reply->error || reply->result;
}

gpuc_status channel_take(struct channel *channel, struct reply *reply, struct error *err)
{
    *reply = REPLY_NONE;

    gpuc_status st = inbox_take(&channel->inbox, &reply->message, err);
    if (st == GPUC_E_NO_MEMORY || (st == GPUC_OK && !reply->message))
        return st;
    if (st != GPUC_OK || !reply_decode(reply)) {
        reply_deinit(reply);
        return error_set(err, GPUC_E_PROTOCOL, "the peer's bytes are not a reply of gpustaged");
    }
    if (!object_get(reply->result, "fds"))
        return GPUC_OK;

    while (channel_has_rings(channel) && !channel->n_fds && channel_hear_bells(channel))
        continue;
    if (channel->n_fds) {
        reply->fd = channel->fds[0];
        memmove(channel->fds, channel->fds + 1, --channel->n_fds * sizeof reply->fd);
    }
    return GPUC_OK;
}

void reply_deinit(struct reply *reply)
{
    message_free(reply->message);
    if (reply->fd >= 0)
        close(reply->fd);
    *reply = REPLY_NONE;
}

gpuc_status reply_status(const struct reply *reply, struct error *err)
{
    if (!reply->error)
        return GPUC_OK;

    const msgpack_object *text = object_get(reply->error, "message");
    uint64_t code;
    if (!object_u64(object_get(reply->error, "code"), &code) || !code || code > INT16_MAX ||
        !object_is(text, MSGPACK_OBJECT_STR))
        return error_set(err, GPUC_E_PROTOCOL, "the daemon sent a malformed error");
    return error_set(err, (gpuc_status)code, "%.*s", (int)text->via.str.size, text->via.str.ptr);
}

gpuc_status reply_check_fd(const struct reply *reply, struct error *err)
{
    if (reply->fd == FD_DROPPED)
        return error_set(err, GPUC_E_LIMIT, "this process has too many open descriptors");
    if (reply->fd == FD_NOT_PASSED)
        return error_set(err, GPUC_E_UNSUPPORTED,
                         "the socket passes no descriptors; is it forwarded?");
    return GPUC_OK;
}
