/*
 * The handlers that wire/methods.def names. Each runs on its request's task, and so may wait. It
 * finds its parameters checked in `request->params`, and adds keys to `request->result`. If it
 * fails, what it has added is dropped, and the client gets `request->task->err`. Loop thread.
 */
#pragma once

#include "engine/txn.h"
#include "server/request/reply.h"

typedef gpuc_status handler_fn(struct request *request);

#define METHOD(id, name, api, handler, ...) handler_fn handler;
#include "wire/methods.def"

/* An atomic batch: its changes as one write, with a result for each at the end of the reply. */
gpuc_status handle_atomic_batch(struct request *batch, const struct params *changes,
                                size_t n_changes);

/* An eval within the open transaction of an atomic batch. */
gpuc_status handle_eval_in_batch(const struct request *batch, struct txn *txn,
                                 const struct params *params, struct pack_map result);
