/*
 * An op is one request on its way, from the queue to its result. It never waits: the pump gives it
 * its turns and its replies. Runs on the thread that uses the connection.
 *
 *     QUEUED -> [BORROWING or UPLOADING] -> REQUESTED -> [DOWNLOADING] -> DONE
 *
 * The states in brackets are for staged payloads, which the connection's transfer moves. When the
 * socket closes, an op that can safely be run again goes back to QUEUED.
 */
#pragma once

#include "lib/request/result.h"
#include "lib/transfer/transfer.h"

enum op_state { OP_QUEUED, OP_BORROWING, OP_UPLOADING, OP_REQUESTED, OP_DOWNLOADING, OP_DONE };

struct op {
    TAILQ_ENTRY(op) entry;
    struct link *link;
    struct transfer *transfer;     /* The connection's. The op may use it while it is exclusive. */
    struct request_result *result; /* Its `err` holds the op's first failure. */
    enum op_state state;

    bool is_exclusive;   /* It may have more to send, so later ops cannot start. */
    bool awaits_result;  /* The request itself has been queued, and has no reply yet. */
    bool needs_lifeline; /* op_start has found that it makes a temporary vector. */
    bool is_resumed;   /* It has become a `get` that goes on with a read from an earlier socket. */
    bool is_withdrawn; /* Its caller has asked for it to end. */
    unsigned n_repeats;
    uint64_t sent_mark; /* The request is all sent once the channel's `sent_bytes` reaches this. */
    uint32_t message_id;
    uint64_t deadline_ns;
    uint64_t cancel_ns;    /* When the daemon was asked to end the request, or 0. */
    bool has_timed_out;    /* That was for its deadline. */
    uint64_t pinned_bytes; /* The bytes that take the pinned road. */
    struct transfer_progress progress;
    struct store_id store; /* Where the versions in the request come from. */

    struct checked_request request;
    struct checked_request batch[];
};

/*
 * `fields` has passed request_import, or is the library's own and has 0 as its `method`. The
 * library's own `hello` sends nothing, and only waits until the link has been greeted. The caller
 * sets the op's `store`.
 */
gpuc_status op_new(struct op **out, struct transfer *transfer, const struct method *method,
                   const gpuc_request *fields, struct error *err);

/* Free the op, and give its result to the caller. */
struct request_result *op_free(struct op *op);

static inline bool op_is_started(const struct op *op)
{
    return op->state != OP_QUEUED && op->state != OP_DONE;
}

/* Whether the daemon owes it a reply. */
static inline bool op_awaits_reply(const struct op *op)
{
    return op->awaits_result || (op->is_exclusive && op->transfer->n_unanswered);
}

/* Whether it reads a value that came with its reply, and so needs no daemon. */
bool op_is_local(const struct op *op);
void op_run_locally(struct op *op);

/*
 * Start a queued op on a link that has been greeted. `is_first` if no other is ahead of it. The op
 * stays queued if it has to wait for the lifeline.
 */
void op_start(struct op *op, const struct buffer_list *buffers, bool is_first);

/* Go on as far as is possible without a reply. True if anything was done. */
bool op_advance(struct op *op);

/* Take the reply to its oldest message. It fails if the reply cannot be that. */
gpuc_status op_receive(struct op *op, struct reply *reply, struct error *err);

/*
 * Whether the daemon has all of the request and can be asked to end it, or has only a loan to make.
 */
bool op_can_cancel(const struct op *op);

/* Ask for that. The op goes on until its reply tells how it ended. False if memory runs out. */
bool op_send_cancel(struct op *op, uint64_t now_ns);

/*
 * End it as soon as that can be done with no harm to other ops. So the daemon is given no time
 * limit, at whose end the socket would close.
 */
void op_withdraw(struct op *op);

/* Whether it has been asked to end, and the reply to that request is still to come. */
static inline bool op_is_cancelling(const struct op *op)
{
    return op->cancel_ns && (op->awaits_result || op->state == OP_BORROWING);
}

/* Whether it is a write that has been sent in full, so that the daemon may have carried it out. */
bool op_may_have_written(const struct op *op);

/* Cut the daemon off from the caller's pinned memory, before an unfinished op gives that back. */
void op_detach_buffers(const struct op *op);

/*
 * Stop, because the socket is about to close. The op is queued again if `may_repeat` and a repeat
 * is safe. Otherwise it ends with `cause`, or with GPUC_E_OUTCOME_UNKNOWN.
 */
void op_interrupt(struct op *op, const struct error *cause, bool may_repeat);
