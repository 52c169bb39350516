#include "lib/link/lifeline.h"

#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <unistd.h>

enum { REDIAL_MS = 200 };

enum pipe_wish { PIPE_NEW, PIPE_UNLESS_KEPT, PIPE_NONE };

static gpuc_status send_token(struct channel *channel, uint64_t token, enum pipe_wish wish,
                              struct error *err)
{
    struct pack_map params = channel_begin(channel, FOR_LIFELINE, METHOD_LIFELINE);

    pack_u64(pack_key(&params, "token"), token);
    if (wish != PIPE_UNLESS_KEPT)
        pack_bool(pack_key(&params, "pipe"), wish == PIPE_NEW);
    return channel_end(channel, err);
}

static void close_once(int *fd)
{
    int closed = *fd;

    *fd = -1;
    if (closed >= 0)
        close(closed);
}

/* The minder */

/* It dials whenever it has no socket, and otherwise sleeps until that closes. */
static void *minder_run(void *argument)
{
    struct lifeline_end *end = argument;
    struct channel *channel = &end->minder.channel;
    struct error ignored;

    for (;;) {
        struct pollfd watched[] = { { end->minder.stop_fd, POLLIN }, { channel->fd, POLLRDHUP } };

        poll(watched, ARRAY_LEN(watched), channel->fd < 0 ? REDIAL_MS : -1);
        if (watched[0].revents)
            break;
        if (watched[1].revents) {
            channel_close(channel);
        } else if (channel->fd < 0 && channel_open(channel, end->minder.address) == 0) {
            if (send_token(channel, end->token, PIPE_NONE, &ignored) == GPUC_OK)
                channel_flush(channel);
            else
                channel_close(channel);
        }
    }
    channel_close(channel);
    return NULL;
}

static gpuc_status minder_start(struct lifeline_end *end, struct error *err)
{
    struct minder *minder = &end->minder;
    sigset_t all, before;

    /* The program's signals are for its own threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    minder->stop_fd = eventfd(0, EFD_CLOEXEC);
    minder->is_running =
        minder->stop_fd >= 0 && pthread_create(&minder->thread, NULL, minder_run, end) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (minder->is_running)
        return GPUC_OK;

    close_once(&minder->stop_fd);
    return error_set(err, GPUC_E_LIMIT, "cannot start the thread that keeps temporary vectors");
}

/* The connection's side */

void lifeline_end_init(struct lifeline_end *end)
{
    *end = (struct lifeline_end){ .pipe_fd = -1, .minder.stop_fd = -1 };
    channel_init(&end->minder.channel);
}

void lifeline_end_close_fds(struct lifeline_end *end)
{
    close_once(&end->pipe_fd);
    close_once(&end->minder.stop_fd);
    channel_close_fds(&end->minder.channel);
}

void lifeline_end_reset(struct lifeline_end *end, bool forked)
{
    if (end->minder.is_running && !forked) {
        eventfd_write(end->minder.stop_fd, 1);
        pthread_join(end->minder.thread, NULL);
    }
    lifeline_end_close_fds(end);
    lifeline_end_init(end);
}

gpuc_status lifeline_end_name(struct lifeline_end *end, struct channel *channel, struct error *err)
{
    if (end->state != LIFELINE_UNNAMED)
        return GPUC_OK;
    if (!end->token && getentropy(&end->token, sizeof end->token) < 0)
        return error_set(err, GPUC_E_IO, "cannot make a token for temporary vectors: %m");

    /* A pipe that works is never replaced, since the reply with the new one could be lost. */
    enum pipe_wish wish = end->minder.is_running ? PIPE_NONE
                          : end->pipe_fd < 0     ? PIPE_NEW
                                                 : PIPE_UNLESS_KEPT;
    gpuc_status st = send_token(channel, end->token, wish, err);
    if (st == GPUC_OK)
        end->state = LIFELINE_NAMED;
    return st;
}

gpuc_status lifeline_end_receive(struct lifeline_end *end, struct channel *channel,
                                 const struct sockaddr_un *address, struct reply *reply,
                                 struct error *err)
{
    const msgpack_object *pipe = object_get(reply->result, "pipe");
    bool daemon_has_pipe = object_is(pipe, MSGPACK_OBJECT_BOOLEAN) && pipe->via.boolean;

    end->state = LIFELINE_SETTLED;
    if (reply->error || end->minder.is_running)
        return reply_status(reply, err);
    if (!daemon_has_pipe || object_get(reply->result, "fds")) {
        close_once(&end->pipe_fd);
        end->pipe_fd = reply->fd < 0 ? -1 : reply->fd;
        reply->fd = FD_NOT_PASSED;
    }
    if (end->pipe_fd >= 0)
        return GPUC_OK;

    /* Until the daemon hears that the pipe did not arrive, it gives no grace. */
    end->state = LIFELINE_NAMED;
    gpuc_status st = send_token(channel, end->token, PIPE_NONE, err);
    channel_flush(channel);
    end->minder.address = address;
    return st == GPUC_OK ? minder_start(end, err) : st;
}
