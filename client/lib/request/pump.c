/* Drives a connection's ops; see pump.h. Runs on the thread that uses the connection. */
#include "lib/request/pump.h"

#include <sched.h>

enum {
    /* How long to poll before sleeping, since waking costs as much as a small request. */
    POLL_NS = 50 * 1000,
    STAGED_POLL_NS = 300 * 1000,  /* If the request moves bytes. */
    DEVICE_POLL_NS = 8000 * 1000, /* If it keeps the device busy. */

    /*
     * In a crowd, polling would take the daemon's CPUs, and sleeping would cost it a system call
     * for each reply. So for this long, a client takes short naps on a timer of its own.
     */
    NAPPING_NS = 1000 * 1000,
    NAP_NS = 20 * 1000,

    WAKE_NS = 500 * 1000,      /* Enough to come out of a sleep, even in a virtual machine. */
    PCIE_BYTES_PER_NS = 64,    /* PCIe 5 at its best. */
    COPY_CHECK_NS = 50 * 1000, /* The staging threads have no way to wake this one. */
    LINGER_NS = 100 * 1000 * 1000,
    WAIT_GRACE_NS = 1000 * 1000 * 1000,  /* Time for the daemon to end a wait itself. */
    CANCEL_GRACE_NS = 200 * 1000 * 1000, /* Time for it to end a request that is cancelled. */
};

gpuc_status pump_init(struct pump *pump, const gpuc_options *options, struct error *err)
{
    TAILQ_INIT(&pump->ops);
    pump->transfer.link = &pump->link;
    return link_init(&pump->link, options, err);
}

static struct op *first_pending(const struct pump *pump)
{
    struct op *op = TAILQ_FIRST(&pump->ops);

    while (op && op->state == OP_DONE)
        op = TAILQ_NEXT(op, entry);
    return op;
}

/* Closing the socket */

/* Close the socket. Each pending op is queued again, or ends with `cause`. */
static void hang_up(struct pump *pump, const struct error *cause, bool may_repeat)
{
    struct op *op;

    TAILQ_FOREACH_REVERSE(op, &pump->ops, op_queue, entry) {
        bool may_have_written = op_may_have_written(op);

        /* A daemon that is still alive may be in the middle of a copy. */
        if (!pump->link.channel.broken)
            op_detach_buffers(op);
        op_interrupt(op, cause, may_repeat);
        /* If an earlier read were repeated, it could see this write, which was asked for later. */
        may_repeat &= !may_have_written;
    }
    link_hang_up(&pump->link);
    staging_cache_clear(&pump->transfer.staging_maps);
    if (!first_pending(pump))
        pump->link.give_up_ns = pump->link.retry_ns = 0;
}

void pump_reset(struct pump *pump)
{
    struct transfer *transfer = &pump->transfer;

    link_hang_up(&pump->link);
    lifeline_end_reset(&pump->link.lifeline, pump->link.forked);
    pump->link.give_up_ns = pump->link.retry_ns = 0;
    while (!TAILQ_EMPTY(&pump->ops))
        result_free(pump_take(pump, TAILQ_FIRST(&pump->ops)));
    staging_cache_clear(&transfer->staging_maps);
    stager_free(transfer->stager, pump->link.forked);
    *transfer = (struct transfer){ .link = &pump->link, .tuning = transfer->tuning };
}

static uint64_t expiry_ns(const struct op *op)
{
    if (op_is_cancelling(op))
        return op->cancel_ns + CANCEL_GRACE_NS;

    bool has_grace =
        op->request.method->waits && op_is_started(op) && op->deadline_ns != UINT64_MAX;
    return op->state == OP_DONE ? UINT64_MAX : op->deadline_ns + (has_grace ? WAIT_GRACE_NS : 0);
}

/*
 * End the ops whose time is up. The daemon is asked to end one that has started. If it cannot be
 * asked, or has been and is late, the only way left is to close the socket.
 */
static void expire(struct pump *pump, uint64_t now_ns)
{
    struct error err;
    struct op *op;

    TAILQ_FOREACH(op, &pump->ops, entry) {
        if (now_ns < expiry_ns(op))
            continue;
        if (!op->cancel_ns && op_can_cancel(op) && op_send_cancel(op, now_ns)) {
            op->has_timed_out = true;
            continue;
        }

        bool was_started = op_is_started(op);
        error_set(&err, GPUC_E_TIMEOUT, "the daemon at '%s' did not answer in time",
                  pump->link.address.sun_path);
        op_detach_buffers(op);
        op_interrupt(op, &err, false);
        if (was_started || (!pump->link.greeted && !first_pending(pump))) {
            error_set(&err, GPUC_E_DISCONNECTED, "another request's timeout closed the connection");
            hang_up(pump, &err, true);
        }
    }
}

/* Receiving */

static gpuc_status dispatch(struct pump *pump, struct reply *reply, struct error *err)
{
    struct link *link = &pump->link;
    struct op *op;

    if (reply->purpose == FOR_NOTHING || reply->purpose == FOR_DTYPES)
        return reply_status(reply, err);
    if (reply->purpose == FOR_GREETING && !link->greeted)
        return link_greet(link, reply, err);
    if (reply->purpose == FOR_LIFELINE)
        return lifeline_end_receive(&link->lifeline, &link->channel, &link->dialled, reply, err);
    if (reply->purpose == FOR_RINGS && !link->greeted) {
        link_finish_greeting(link, reply);
        return GPUC_OK;
    }
    if (reply->purpose == FOR_CANCEL)
        return GPUC_OK; /* The reply to the request itself has told how it ended. */
    if (reply->purpose == FOR_RELEASE && link->n_releases) {
        link->n_releases--;
        return GPUC_OK;
    }
    TAILQ_FOREACH(op, &pump->ops, entry)
        if (op_awaits_reply(op))
            return op_receive(op, reply, err);
    return error_set(err, GPUC_E_PROTOCOL, "the daemon answered a request that was not made");
}

/*
 * Read once, and dispatch the replies that are whole. True if anything happened. `will_return` is
 * that of channel_receive.
 */
static bool receive(struct pump *pump, bool will_return)
{
    struct channel *channel = &pump->link.channel;
    struct reply reply;
    struct error err;
    bool received;

    if (channel->fd < 0)
        return false;

    gpuc_status st = channel_receive(channel, will_return, &received, &err);
    while (st == GPUC_OK && (st = channel_take(channel, &reply, &err)) == GPUC_OK &&
           reply.message) {
        st = dispatch(pump, &reply, &err);
        reply_deinit(&reply);
    }
    if (st != GPUC_OK) {
        hang_up(pump, &err, false);
        return true;
    }

    /* After a send has failed, the replies that came before it are still read first. */
    if (received || !channel->broken)
        return received;
    error_set(&err, GPUC_E_DISCONNECTED, "the daemon at '%s' closed the connection",
              pump->link.address.sun_path);
    hang_up(pump, &err, !(pump->link.options.flags & GPUC_NO_RECONNECT));
    return true;
}

/* Take in all that has arrived, without waiting for more. */
static void catch_up(struct pump *pump)
{
    while (receive(pump, false))
        continue;
}

/* Sending */

/* Send what the socket takes. True if that leaves work to do. */
static bool flush(struct pump *pump)
{
    struct channel *channel = &pump->link.channel;
    bool had_unsent = channel_unsent(channel);

    channel_flush(channel);
    /* With no staging buffer, a transfer packs a piece once the last one has left the outbox. */
    return channel->broken || (had_unsent && !channel_unsent(channel) &&
                               pump->transfer.state != TRANSFER_IDLE && !pump->transfer.staging);
}

/* The next time at which an op expires, or the link has to dial or give up. */
static uint64_t due_ns(const struct pump *pump)
{
    uint64_t earliest_ns = link_dial_ns(&pump->link);
    const struct op *op;

    TAILQ_FOREACH(op, &pump->ops, entry)
        earliest_ns = min_u64(earliest_ns, expiry_ns(op));
    return earliest_ns;
}

void pump_advance(struct pump *pump, uint64_t now_ns)
{
    struct link *link = &pump->link;
    bool worked = false;
    struct error err;

    /* The program may have been busy elsewhere, so look for answers before anything expires. */
    if (now_ns >= due_ns(pump)) {
        catch_up(pump);
        expire(pump, now_ns);
    }
    for (struct op *op = first_pending(pump); op; op = TAILQ_NEXT(op, entry)) {
        if (op->state == OP_DONE)
            continue;
        if (op_is_local(op)) {
            if (op != first_pending(pump))
                break; /* The ops before it may have bytes for the same stream. */
            op_run_locally(op);
            continue;
        }
        if (!link->greeted && link_dial(link, now_ns, &err) != GPUC_OK)
            hang_up(pump, &err, false);
        if (!link->greeted || link->channel.broken)
            break;
        if (op->state == OP_QUEUED && order_holds_back(&pump->ops, op))
            break;
        if (op->state == OP_QUEUED)
            op_start(op, &pump->buffers, op == first_pending(pump));
        worked |= op_advance(op);
        if (op->is_exclusive || op->state == OP_QUEUED)
            break;
    }
    pump->has_work = flush(pump) || worked;
}

/* Waiting */

/* The next time at which there is work to do even if the socket stays silent. */
static uint64_t wake_ns(const struct pump *pump, uint64_t now_ns)
{
    return min_u64(due_ns(pump),
                   transfer_is_copying(&pump->transfer) ? now_ns + COPY_CHECK_NS : UINT64_MAX);
}

/*
 * Take one step of the wait for `op`, when nothing has happened since `busy_ns`. The wait has up to
 * three phases: it sleeps while no answer can be due, polls while one is likely, and then sleeps.
 */
static void pause_for(struct pump *pump, const struct op *op, uint64_t busy_ns, uint64_t now_ns,
                      uint64_t until_ns)
{
    const struct method *method = op->request.method;

    if (pump->link.polls && pump->link.greeted && !method->waits) {
        uint64_t pcie_ns = op->pinned_bytes / PCIE_BYTES_PER_NS;
        uint64_t poll_from_ns = busy_ns + pcie_ns - min_u64(pcie_ns, WAKE_NS);
        uint64_t poll_ns = method->computes || op->pinned_bytes ? DEVICE_POLL_NS
                           : op->progress.total_bytes           ? STAGED_POLL_NS
                                                                : POLL_NS;

        if (now_ns < poll_from_ns) {
            until_ns = min_u64(until_ns, poll_from_ns);
        } else if (link_is_crowded(&pump->link)) {
            if (now_ns < poll_from_ns + NAPPING_NS && now_ns < until_ns) {
                nanosleep(&(struct timespec){ .tv_nsec = NAP_NS }, NULL);
                return;
            }
        } else if (now_ns < poll_from_ns + poll_ns) {
            if (now_ns - busy_ns >= POLL_NS)
                sched_yield(); /* The daemon may be waiting for this very processor. */
            if (!transfer_is_copying(&pump->transfer))
                channel_spin(&pump->link.channel);
            return;
        }
    }
    channel_sleep(&pump->link.channel, min_u64(until_ns, wake_ns(pump, now_ns)));
}

void pump_run(struct pump *pump, const struct op *op, uint64_t until_ns)
{
    struct transfer *transfer = &pump->transfer;
    uint64_t now_ns = clock_now_ns(), busy_ns = now_ns;

    for (bool is_last_turn = false;; now_ns = clock_now_ns()) {
        pump_advance(pump, now_ns);
        if (op->state == OP_DONE || is_last_turn)
            return;
        is_last_turn = now_ns >= until_ns;

        /* This thread is one of the staging threads: it copies a chunk in place of pausing. */
        bool copied =
            transfer->state != TRANSFER_IDLE && transfer->stager && stager_help(transfer->stager);
        if (!copied && !pump->has_work)
            pause_for(pump, op, busy_ns, now_ns, until_ns);
        if (receive(pump, !is_last_turn) || copied || pump->has_work)
            busy_ns = clock_now_ns();
    }
}

void pump_linger(struct pump *pump)
{
    uint64_t until_ns = clock_now_ns() + LINGER_NS;

    while (pump->link.n_releases && clock_now_ns() < until_ns) {
        channel_flush(&pump->link.channel);
        if (!receive(pump, false))
            channel_sleep(&pump->link.channel, until_ns);
    }
}

void pump_suspend(struct pump *pump)
{
    const struct op *first = TAILQ_FIRST(&pump->ops);
    struct channel *channel = &pump->link.channel;
    struct poller *poller = &pump->link.poller;

    pump->has_work |= flush(pump);
    /* The daemon stops reading releases if their replies are never read. */
    while (!first && channel_unsent(channel) && receive(pump, false))
        channel_flush(channel);
    if (poller->fd < 0)
        return;

    uint64_t now_ns = clock_now_ns();
    uint64_t ready_ns = first ? wake_ns(pump, now_ns) : UINT64_MAX;
    bool is_ready = first && (first->state == OP_DONE || pump->has_work || channel->broken);
    short events = first && !is_ready ? channel_prepare_to_sleep(channel) : 0;
    if (!poller_watch(poller, first ? channel->fd : -1, events))
        ready_ns = min_u64(ready_ns, now_ns + NS_PER_MS); /* Fall back on the timer. */
    if (first && !events)
        ready_ns = 0;
    poller_wake_at(poller, ready_ns);
}

/* The queue */

void pump_add(struct pump *pump, struct op *op)
{
    /* A sequential source cannot be read twice, so first find out whether the daemon has gone. */
    for (size_t i = 0; i < op->request.n_parts; i++) {
        if (io_is_sequential(&op->request.parts[i].fields.io)) {
            catch_up(pump);
            break;
        }
    }
    order_insert(&pump->ops, op);
}

struct request_result *pump_take(struct pump *pump, struct op *op)
{
    pump->has_work |= order_expects_reads(op);
    TAILQ_REMOVE(&pump->ops, op, entry);
    return op_free(op);
}

/* Cancelling */

static const struct error cancellation = { GPUC_E_CANCELLED, "the request was cancelled" };

/* End the queued ops, and ask the daemon to end the rest. False if there is one that it cannot. */
static bool cancel_each(struct pump *pump, uint64_t now_ns)
{
    struct op *op;

    TAILQ_FOREACH(op, &pump->ops, entry)
        if (op_is_started(op) && !op_can_cancel(op))
            return false;

    /* The last goes first, or it could start in the place of one that has been cancelled. */
    TAILQ_FOREACH_REVERSE(op, &pump->ops, op_queue, entry) {
        if (!op_is_started(op))
            op_interrupt(op, &cancellation, false);
        else if (!op->cancel_ns && !op_send_cancel(op, now_ns))
            return false;
        if (op->state == OP_BORROWING)
            op_advance(op); /* Its loan may have been answered already. */
    }
    return true;
}

void pump_cancel(struct pump *pump)
{
    struct channel *channel = &pump->link.channel;
    const struct op *op;

    catch_up(pump);

    uint64_t now_ns = clock_now_ns(), until_ns = now_ns + CANCEL_GRACE_NS;
    if (pump->link.greeted && cancel_each(pump, now_ns)) {
        while ((op = first_pending(pump)) && op_is_cancelling(op) && clock_now_ns() < until_ns) {
            channel_flush(channel);
            if (!receive(pump, false))
                channel_sleep(channel, until_ns);
        }
    }
    if (first_pending(pump))
        pump_abandon(pump);
}

void pump_abandon(struct pump *pump)
{
    catch_up(pump);
    if (first_pending(pump))
        hang_up(pump, &cancellation, false);
}
