/*
 * One socket to the daemon, and its rings if it has them: messages go out, and replies and
 * descriptors come in. Only channel_sleep blocks. Runs on the thread that uses the connection.
 */
#pragma once

#include "wire/inbox.h"
#include "wire/method.h"
#include "wire/pack.h"
#include "wire/ring.h"
#include "wire/socket.h"

/*
 * Why a message was sent. Replies come in order, so a message's id is not needed to match them, and
 * carries this instead. That of a caller's request also has a serial number, for `cancel` to name.
 */
enum purpose {
    FOR_NOTHING, /* The id with which the daemon turns a connection away. */
    FOR_GREETING,
    FOR_DTYPES, /* A second `hello`, which names the program and the types that it knows. */
    FOR_RELEASE,
    FOR_CALLER, /* The caller's request itself. */
    FOR_STAGING,
    FOR_UPLOAD,
    FOR_PIECE,
    FOR_CANCEL,
    FOR_LIFELINE,
    FOR_RINGS,
    PURPOSE_COUNT
};

/* In place of a descriptor: none came, or the kernel dropped it as the process has too many. */
enum { FD_NOT_PASSED = -1, FD_DROPPED = -2 };

struct reply {
    struct message *message; /* It owns the memory of `error` and `result`. */
    enum purpose purpose;
    const msgpack_object *error; /* Exactly one of `error` and `result` is set. */
    const msgpack_object *result;
    int fd;
};

/* A reply that owns nothing. */
#define REPLY_NONE ((struct reply){ .fd = FD_NOT_PASSED })

struct channel {
    int fd;             /* -1 while it is closed. */
    bool broken;        /* A send failed, or the peer closed. Replies may still be in the inbox. */
    struct rings rings; /* Once it has them, the socket carries only bells and descriptors. */
    bool expects_bell;  /* It has asked for one since it last read the socket. */
    struct pack outbox;
    size_t outbox_sent;   /* The bytes at its start that have gone. */
    size_t message_start; /* Where in the outbox the message that is being written starts. */
    uint32_t last_id;     /* Of the last message that was begun. */
    uint8_t serial;       /* Fewer requests than it can count are ever unanswered. */
    uint64_t sent_bytes;  /* What a living daemon was sent, since the socket was opened. */
    struct inbox inbox;
    int fds[SOCKET_MAX_FDS]; /* Descriptors that came ahead of their replies, oldest first. */
    size_t n_fds;
};

void channel_init(struct channel *channel);

/* Gives 0, or an errno. */
int channel_open(struct channel *channel, const struct sockaddr_un *address);
void channel_close(struct channel *channel);

/* Move to the rings that a reply brings, if they can be used. No request may be unanswered. */
void channel_take_rings(struct channel *channel, const struct reply *reply);

/* Drop this process's descriptors and rings, and leave the socket open. Safe in a fork handler. */
void channel_close_fds(struct channel *channel);

/* Start a message in the outbox, and give the map for its parameters. */
struct pack_map channel_begin(struct channel *channel, enum purpose purpose, enum method_id method);

/* Finish that message. If this fails, the message is dropped. */
gpuc_status channel_end(struct channel *channel, struct error *err);

/* Drop that message. */
void channel_abort(struct channel *channel);

/* Send as much of the outbox as there is room for. */
void channel_flush(struct channel *channel);

static inline size_t channel_unsent(const struct channel *channel)
{
    return channel->outbox.size - channel->outbox_sent;
}

/*
 * Have the socket poll readable once there are bytes to receive, and give the events to poll it
 * for. 0 if there is something to do already.
 */
short channel_prepare_to_sleep(struct channel *channel);

/* Spin for a few microseconds at most, until there are bytes to receive or room to send. */
void channel_spin(const struct channel *channel);

/* Sleep until there are bytes to receive or room to send, a signal comes, or it is `until_ns`. */
void channel_sleep(struct channel *channel, uint64_t until_ns);

/*
 * Read once. `*received` says whether any bytes came. A caller that `will_return` promises another
 * call without that before long, so the news of a closed socket can wait, and costs no system call.
 */
gpuc_status channel_receive(struct channel *channel, bool will_return, bool *received,
                            struct error *err);

/*
 * Take the next reply from the inbox. Its `message` is NULL if no whole one has come. After a
 * failure the channel has to be closed.
 */
gpuc_status channel_take(struct channel *channel, struct reply *reply, struct error *err);

void reply_deinit(struct reply *reply);

/* The daemon's error, or GPUC_OK if the reply has none. */
gpuc_status reply_status(const struct reply *reply, struct error *err);

/* For a reply that should carry a descriptor: GPUC_OK, or the reason why it does not. */
gpuc_status reply_check_fd(const struct reply *reply, struct error *err);
