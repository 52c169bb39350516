#include "server/dispatch.h"

#include <stdlib.h>

#include "engine/attempt.h"
#include "engine/leftovers.h"
#include "engine/spare.h"
#include "server/methods/handlers.h"
#include "server/request/decode.h"

/* An eval packs its result after it has written in place. With this much room, that cannot fail. */
enum { RESERVED_REPLY_BYTES = 512 };

static handler_fn *const handlers[METHOD_COUNT] = {
#define METHOD(id, name, api, handler, ...) handler,
#include "wire/methods.def"
};

/* Refuse a method that cannot run here and now, and convert the parameters. */
static gpuc_status request_check(struct request *request)
{
    const struct method *method = request->params.method;
    const struct error *unavailable = &task_store(request->task)->unavailable;
    struct error *err = request->task->err;

    if (!method)
        return error_set(err, GPUC_E_UNSUPPORTED, "there is no method '%.*s'",
                         (int)min_u64(request->method_name->via.str.size, 64),
                         request->method_name->via.str.ptr);
    if (request->in_batch && method->stands_alone)
        return error_set(err, GPUC_E_INVALID, "a batch may not hold %s", method->name);
    if (unavailable->code != GPUC_OK && !method->works_when_unavailable)
        return error_set(err, GPUC_E_UNAVAILABLE, "%s", unavailable->message);
    return request_decode(request);
}

/* A write uses up the upload that it names, even if its other parameters were refused. */
static void request_end_upload(const struct request *request)
{
    const struct method *method = request->params.method;
    struct caller *caller = request->task->caller;
    uint64_t id;

    if (!method || !(method->one_of & PARAM_BIT(PARAM_UPLOAD)) ||
        !object_u64(object_get(request->params_map, "upload"), &id))
        return;

    struct lease *upload = lease_lookup(caller, id);
    if (upload && upload->kind == LEASE_UPLOAD)
        lease_end(caller, upload, false);
}

/* Set up a batch's request number `index`. False if that is no [method, params]. */
static bool batch_member(const struct request *batch, size_t index, struct request *member)
{
    const msgpack_object *pair = &batch->params.requests->via.array.ptr[index];

    if (pair->type != MSGPACK_OBJECT_ARRAY || pair->via.array.size != 2 ||
        pair->via.array.ptr[0].type != MSGPACK_OBJECT_STR)
        return false;
    *member = (struct request){ batch->task, batch->state, batch->message, batch->reply,
                                .in_batch = true };
    request_set_call(member, &pair->via.array.ptr[0], &pair->via.array.ptr[1]);
    return true;
}

/* Waits. The requests of an atomic batch are not dispatched, so this does it for them. */
static void atomic_batch_end_uploads(const struct request *batch)
{
    struct request member;

    for (size_t i = 0; i < batch->params.requests->via.array.size; i++) {
        if (batch_member(batch, i, &member))
            request_end_upload(&member);
        task_pace(batch->task, i);
    }
}

/*
 * When these fail, a plain batch has committed some requests, and `publish` has dropped its puts.
 */
static bool request_may_run_again(const struct request *request)
{
    const struct params *params = &request->params;

    if (params->method->id == METHOD_BATCH)
        return maybe_or(params->atomic, false);
    return params->method->id != METHOD_PUBLISH;
}

/* Waits. One try of the handler. If it fails it leaves nothing behind, but may earn another. */
static gpuc_status request_try(struct request *request)
{
    struct task *task = request->task;

    request->first_lease_id = task->caller->last_lease_id + 1;
    pack_reserve(&request->reply->pack, RESERVED_REPLY_BYTES);

    gpuc_status st = request_check_reply(request, RESERVED_REPLY_BYTES);
    if (st == GPUC_OK) {
        request->result = pack_map(&request->reply->pack);
        st = request_send(request, handlers[request->params.method->id](request));
    }
    bounce_give(&task_store(task)->bounce, &task->slice);
    if (st != GPUC_OK)
        leases_end_from(task->caller, request->first_lease_id);
    return request_may_run_again(request) ? spare_give_up(task, leftovers_give_up(task, st)) : st;
}

/* Waits. Runs the handler, and again for as long as engine/attempt.h says to. */
static gpuc_status request_run(struct request *request)
{
    struct task *task = request->task;
    struct pack *reply = &request->reply->pack;
    size_t reply_bytes = reply->size;
    uint64_t inline_left_bytes = task->inline_left_bytes;
    struct attempt attempt;

    attempt_begin(&attempt, task);

    gpuc_status st = request_try(request);
    while (attempt_again(&attempt, &st)) {
        pack_truncate(reply, reply_bytes);
        task->inline_left_bytes = inline_left_bytes;
        st = request_try(request);
    }
    return st;
}

gpuc_status dispatch(struct request *request)
{
    const struct method *method = request->params.method;
    struct task *task = request->task;

    task->writes = method && method->writes; /* For an eval, its transaction will tell. */

    gpuc_status st =
        task->interruption == TASK_CANCELLED ? task_refuse_cancelled(task) : request_check(request);
    if (st == GPUC_OK)
        st = request_run(request);
    request_end_upload(request);
    if (method && method->id == METHOD_PUBLISH) /* Even one whose handler has not run. */
        hoard_free(task, &task->caller->prepared);
    if (request->params.requests && maybe_or(request->params.atomic, false))
        atomic_batch_end_uploads(request);
    if (method)
        latency_record(&request->state->latencies[method->id], clock_now_ns() - request->started_ns,
                       st != GPUC_OK);
    return st;
}

/* Batches */

static gpuc_status batch_refuse_member(struct request *batch)
{
    return error_set(batch->task->err, GPUC_E_INVALID,
                     "each request of a batch is [method, params]");
}

/* Waits. One request after another, up to the first that fails. */
static gpuc_status batch_run_plain(struct request *batch, size_t n_requests)
{
    struct outgoing *reply = batch->reply;
    struct task *task = batch->task;
    struct request member;

    reply->results_start = reply->pack.size;
    for (size_t i = 0; i < n_requests; i++) {
        reply->failed_index = (struct maybe){ true, i };
        reply->results_end = reply->pack.size;
        task_yield(task);
        if (task_should_end(task))
            return task_refuse_cancelled(task);
        if (!batch_member(batch, i, &member))
            return batch_refuse_member(batch);

        member.started_ns = clock_now_ns();
        gpuc_status st = dispatch(&member);
        if (st != GPUC_OK)
            return st;
        /* The client keeps the leases of this one, whatever becomes of the rest. */
        batch->first_lease_id = task->caller->last_lease_id + 1;
    }
    reply->failed_index.given = false;
    return GPUC_OK;
}

static gpuc_status batch_decode_change(struct request *batch, size_t index, struct params *change)
{
    struct request member;
    gpuc_status st =
        batch_member(batch, index, &member) ? request_check(&member) : batch_refuse_member(batch);
    if (st != GPUC_OK)
        return st;

    if (!member.params.method->atomic)
        return error_set(batch->task->err, GPUC_E_INVALID, "an atomic batch may not hold %s",
                         member.params.method->name);
    *change = member.params;
    return GPUC_OK;
}

/* Waits. Every request is checked first, and then they all make one write. */
static gpuc_status batch_run_atomic(struct request *batch, size_t n_requests)
{
    struct params *changes = reallocarray(NULL, n_requests + 1, sizeof *changes);
    gpuc_status st = changes ? GPUC_OK : error_no_memory(batch->task->err);

    batch->task->writes = true;

    for (size_t i = 0; st == GPUC_OK && i < n_requests; i++) {
        st = batch_decode_change(batch, i, &changes[i]);
        batch->reply->failed_index = (struct maybe){ st != GPUC_OK, i };
        task_pace(batch->task, i);
    }
    if (st == GPUC_OK)
        st = handle_atomic_batch(batch, changes, n_requests);
    task_free(batch->task, changes);
    return st;
}

gpuc_status handle_batch(struct request *request)
{
    size_t n_requests = request->params.requests->via.array.size;

    pack_array(pack_key(&request->result, "results"), n_requests);
    return maybe_or(request->params.atomic, false) ? batch_run_atomic(request, n_requests)
                                                   : batch_run_plain(request, n_requests);
}
