/*
 * What GPUC_READ_NEXT does to the order of a connection's ops. Runs on the thread that uses the
 * connection.
 *
 * A large value stays on the device, and its reads are submitted only once its result has been
 * taken, when later ops may be queued already. A wait among those would hold the reads up, and a
 * write in place could change the bytes of a `get`. So such an op does not start until the result
 * has been taken, and the reads are put ahead of it.
 */
#pragma once

#include "lib/request/op.h"

TAILQ_HEAD(op_queue, op);

/* Put a new op in its place, which for any but such a read is the end. */
void order_insert(struct op_queue *ops, struct op *op);

/* Whether an op that is queued has to wait for an earlier result to be taken. */
bool order_holds_back(const struct op_queue *ops, const struct op *op);

/* Whether the caller may follow this op with reads. If so, taking it may let others start. */
bool order_expects_reads(const struct op *op);

/* Let every op go on. This is for a call that blocks, during which no result can be taken. */
void order_release(struct op_queue *ops);
