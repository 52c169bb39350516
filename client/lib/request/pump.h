/*
 * A connection's queue of ops, and the loop that drives them. This is the only place where the
 * library waits for the daemon. Runs on the thread that uses the connection.
 *
 * The library has no thread for its socket, so requests move only while a call is inside it. Each
 * turn of the loop starts and advances the ops in order, sends what they queued, pauses if there is
 * nothing else to do, and gives each reply to the oldest op that awaits one.
 */
#pragma once

#include "lib/request/order.h"

struct pump {
    struct link link;
    struct transfer transfer;
    struct buffer_list buffers;
    struct op_queue ops; /* In order, until their results are taken. */
    bool has_work;       /* Some op can go on without a reply. */
};

/* Start from a zeroed pump. Call link_deinit on its link in the end, even if this fails. */
gpuc_status pump_init(struct pump *pump, const gpuc_options *options, struct error *err);

/* Close the socket, drop every op, and end the staging threads. The pump can be used again. */
void pump_reset(struct pump *pump);

void pump_add(struct pump *pump, struct op *op);

/* Take an op out of the queue, free it, and give its result. */
struct request_result *pump_take(struct pump *pump, struct op *op);

/* Do all that needs no reply, and send what the socket takes. */
void pump_advance(struct pump *pump, uint64_t now_ns);

/* Work until `op` is done or it is `until_ns`. If that has passed, it still takes one turn. */
void pump_run(struct pump *pump, const struct op *op, uint64_t until_ns);

/* End every op that has no answer yet. This waits briefly for the daemon, to keep the socket. */
void pump_cancel(struct pump *pump);

/* The same at once, by closing the socket. */
void pump_abandon(struct pump *pump);

/* Wait briefly for releases to be answered, or the daemon would destroy their pinned segments. */
void pump_linger(struct pump *pump);

/* Before returning to the program: send what is queued, and arm the descriptor of gpuc_fd. */
void pump_suspend(struct pump *pump);
