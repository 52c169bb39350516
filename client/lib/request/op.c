/*
 * One request on its way. Runs on the thread that uses the connection.
 *
 * To follow a request, read op_new, op_start, op_advance and op_receive, in that order. What comes
 * after them is for a request that is cancelled, and for a socket that closes too soon.
 */
#include "lib/request/op.h"

#include <stdlib.h>

#include "lib/mapping/mapping.h"
#include "lib/request/bound.h"
#include "lib/request/encode.h"
#include "wire/type.h"

enum {
    MAX_REPEATS = 8, /* So that a read which crashes the daemon does not do so for ever. */
    BATCH_INLINE_BYTES = WIRE_INLINE_BYTES,
};

gpuc_status op_new(struct op **out, struct transfer *transfer, const struct method *method,
                   const gpuc_request *fields, struct error *err)
{
    struct link *link = transfer->link;
    struct op *op = calloc(1, sizeof *op + fields->n_requests * sizeof *op->batch);
    if (!op)
        return error_no_memory(err);

    op->link = link;
    op->transfer = transfer;
    op->result = result_new(link, fields->tag);
    op->deadline_ns = time_after_ms(clock_now_ns(), fields->timeout_ms ? fields->timeout_ms
                                                                       : link->options.timeout_ms);
    op->progress = (struct transfer_progress){ fields->progress, fields->tag };
    op->request.method = method;
    op->request.fields = *fields;

    gpuc_status st =
        op->result ? request_init(&op->request, op->batch, link, err) : error_no_memory(err);
    for (size_t i = 0; st == GPUC_OK && i < op->request.n_parts; i++) {
        struct checked_request *part = &op->request.parts[i];
        uint64_t *total_bytes = &op->progress.total_bytes;

        st = bound_init(part, err);

        uint64_t size_bytes =
            bound_are_large(part) ? part->bound_bytes : part->fields.io.size_bytes;
        if (__builtin_add_overflow(*total_bytes, size_bytes, total_bytes))
            st = error_set(err, GPUC_E_RANGE, "the batch's size overflows");
        if (st == GPUC_OK && part->fields.mapping)
            st = mapping_synchronize(part->fields.mapping, err);
    }
    if (st == GPUC_OK)
        *out = op;
    else
        result_free(op_free(op));
    return st;
}

struct request_result *op_free(struct op *op)
{
    struct request_result *result = op->result;

    for (size_t i = 0; i < op->request.n_parts; i++)
        free(op->request.parts[i].arrays);
    free(op);
    return result;
}

static bool op_has_failed(const struct op *op)
{
    return op->result->err.code != GPUC_OK;
}

/* The daemon's word that a get in a batch ran does not mean that its bytes have arrived. */
static void fail_unfinished_gets(struct op *op, const struct error *cause)
{
    for (size_t i = 0; i < op->result->public.n_results; i++) {
        const struct checked_request *part = &op->request.parts[i];

        if (part->method->gives_elements && part->payload.road == ROAD_STAGED &&
            part->payload.done_bytes < part->fields.io.size_bytes)
            result_fail_part(op->result, i, cause);
    }
}

static void op_fail(struct op *op, const struct error *err)
{
    result_fail(op->result, err);
    /* The gets are given this cause, even if the batch as a whole has failed for another. */
    if (op->state == OP_DOWNLOADING)
        fail_unfinished_gets(op, err);
}

static void op_fail_cancelled(struct op *op)
{
    struct error err;

    if (op->has_timed_out)
        error_set(&err, GPUC_E_TIMEOUT, "the daemon at '%s' did not answer in time",
                  op->link->address.sun_path);
    else
        error_set(&err, GPUC_E_CANCELLED, "the request was cancelled");
    op_fail(op, &err);
}

static void op_end_transfer(struct op *op)
{
    if (op->is_exclusive)
        transfer_end(op->transfer);
}

/* Make the transfer's failure, if it has one, the op's. */
static void op_check_transfer(struct op *op)
{
    if (op->transfer->err.code != GPUC_OK)
        op_fail(op, &op->transfer->err);
}

/*
 * CANCELLED and TIMEOUT promise that nothing was changed, and programs repeat a request after them.
 * So a batch that was cut short after a write gets the status that tells them to look first.
 */
static void op_report_standing_writes(struct op *op)
{
    const gpuc_result *batch = &op->result->public;
    struct error *err = &op->result->err;

    if (err->code != GPUC_E_CANCELLED && err->code != GPUC_E_TIMEOUT)
        return;
    for (size_t i = 0; i < batch->n_results; i++) {
        if (op->request.parts[i].method->writes || batch->results[i]->n_assigned) {
            error_set(err, GPUC_E_OUTCOME_UNKNOWN,
                      "the batch %s after %zu of its requests had run, and their writes stand",
                      err->code == GPUC_E_TIMEOUT ? "timed out" : "was cancelled",
                      batch->n_results);
            return;
        }
    }
}

static void op_finish(struct op *op)
{
    struct request_result *result = op->result;
    struct transfer_progress *progress = &op->progress;

    op_end_transfer(op);
    if (op_has_failed(op)) {
        fail_unfinished_gets(op, &result->err);
        op_report_standing_writes(op);
    }
    result->public.status = result->err.code;
    result->public.message = result->err.message;
    if (!result->has_values)
        result_release(result);
    /* Only staged payloads report as they go. */
    if (!op_has_failed(op) && progress->done_bytes < progress->total_bytes)
        progress_add(progress, progress->total_bytes - progress->done_bytes);
    op->state = OP_DONE;
    op->is_exclusive = false;
}

bool op_is_local(const struct op *op)
{
    const gpuc_request *fields = &op->request.fields;

    return fields->value && (fields->value->data || !fields->io.size_bytes);
}

void op_run_locally(struct op *op)
{
    const gpuc_request *fields = &op->request.fields;
    struct copy copy = { .io = &fields->io, .size_bytes = fields->io.size_bytes };

    if (copy.size_bytes) {
        copy.bytes = (char *)fields->value->data + fields->offset_bytes;
        copy_run(&copy, &op->result->err);
    }
    op_finish(op);
}

/* Turn a read whose handle has ended with its socket into a get of the same version. */
static void op_resume(struct op *op, const char *name, uint64_t version,
                      const struct store_id *store)
{
    gpuc_request *fields = &op->request.fields;
    uint64_t start_bytes = fields->value ? value_of(fields->value)->start_bytes : 0;

    *fields = GPUC_REQUEST(GPUC_GET, .flags = fields->flags & GPUC_SET_END_ROW, .name = name,
                           .if_version = version, .io = fields->io,
                           .offset_bytes = start_bytes + fields->offset_bytes, .tag = fields->tag,
                           .row = fields->row, .end_row = fields->end_row);
    op->request.method = &wire_methods[METHOD_GET];
    op->store = *store;
    op->is_resumed = true;
}

/* Adapt a request that refers to a socket or a store that has gone, or else refuse it. */
static gpuc_status op_check_origin(struct op *op, struct error *err)
{
    const struct store_id *store = &op->link->greeting.store;
    const struct held_value *value = value_of(op->request.fields.value);

    if (value && value->owner->epoch == op->link->epoch)
        return GPUC_OK;
    if (value && !value->name)
        return error_set(err, GPUC_E_DISCONNECTED,
                         "the value was lost with the connection; run the program again");
    if (value)
        op_resume(op, value->name, value->version, &value->owner->store);

    /* A new store may use the old one's numbers again, and all that it holds is newer. */
    bool is_new_store = op->store.text[0] && !store_id_equal(&op->store, store);
    if (is_new_store && op->is_resumed)
        return error_set(err, GPUC_E_CHANGED, "the daemon lost its vectors during the read");
    for (size_t i = 0; i < op->request.n_parts; i++) {
        gpuc_request *part = &op->request.parts[i].fields;

        if (request_check_bound_values(part, op->link, err) != GPUC_OK)
            return err->code;
        if (part->mapping && !store_id_equal(&mapping_of(part->mapping)->handout.store, store))
            return error_set(err, GPUC_E_CHANGED, "the daemon no longer has the mapped vector");
        if (is_new_store && part->method == GPUC_SYNC)
            return error_set(err, GPUC_E_CHANGED,
                             "the daemon has started again with a new store, so it cannot tell "
                             "whether the earlier commits reached the disk");
        if (is_new_store && request_expects_version(part))
            return error_set(err, GPUC_E_VERSION,
                             "the daemon has started again with a new store, in which no earlier "
                             "version holds");
    }
    if (is_new_store && op->request.method->waits)
        op->request.fields.version = 0;
    return GPUC_OK;
}

/* An earlier daemon would call a type that it lacks malformed, and only after the upload. */
static gpuc_status op_check_dtypes(const struct op *op, struct error *err)
{
    const struct greeting *daemon = &op->link->greeting;
    gpuc_dtype unknown = 0;

    for (size_t i = 0; !unknown && i < op->request.n_parts; i++) {
        const gpuc_request *part = &op->request.parts[i].fields;

        unknown = part->type ? type_find_unknown(part->type, daemon->dtypes) : 0;
        for (size_t k = 0; !unknown && k < part->n_bindings; k++)
            if (part->bindings[k].kind == GPUC_BIND_ARRAY)
                unknown = type_find_unknown(part->bindings[k].type, daemon->dtypes);
    }
    if (!unknown)
        return GPUC_OK;
    return error_set(
        err, GPUC_E_UNSUPPORTED,
        "the daemon (release %s) lacks the type %s; upgrade it, or store the bytes as %s",
        daemon->release, dtype_name(unknown),
        dtype_name(dtype_of_size(DTYPE_UNSIGNED, dtype_bytes(unknown))));
}

/* See to what only a daemon with lifetimes has. An earlier one refuses `temporary` by itself. */
static gpuc_status op_prepare_lifetimes(struct op *op, struct error *err)
{
    struct link *link = op->link;

    for (size_t i = 0; i < op->request.n_parts; i++) {
        struct checked_request *part = &op->request.parts[i];

        part->wants_details =
            link->greeting.has_lifetimes && method_takes(part->method, PARAM_DETAILS);
        op->needs_lifeline |= link->greeting.has_lifetimes && (part->fields.flags & GPUC_TEMPORARY);
    }
    return op->needs_lifeline ? lifeline_end_name(&link->lifeline, &link->channel, err) : GPUC_OK;
}

/* Link the staged payloads that go one way into a list for the transfer. NULL if there are none. */
static struct payload *op_list_staged(struct op *op, enum transfer_state direction)
{
    struct payload *first = NULL;

    for (size_t i = op->request.n_parts; i--;) {
        struct checked_request *part = &op->request.parts[i];
        /* A get has no handle if it failed, or if its batch stopped before it. */
        bool takes_part = direction == TRANSFER_UP
                              ? method_takes_elements(part->method)
                              : part->method->gives_elements && part->payload.lease;

        if (takes_part && part->payload.road == ROAD_STAGED) {
            part->payload.next = first;
            first = &part->payload;
        }
        for (size_t k = direction == TRANSFER_UP ? part->fields.n_bindings : 0; k--;) {
            struct payload *bound = bound_payload(part, k);

            if (bound && bound->road == ROAD_STAGED) {
                bound->next = first;
                first = bound;
            }
        }
    }
    return first;
}

/* Queue the message for the request itself. */
static void op_send(struct op *op)
{
    struct channel *channel = &op->link->channel;

    op->state = OP_REQUESTED;
    if (encode_request(channel, &op->request, op->deadline_ns, &op->result->err) != GPUC_OK)
        return;
    op->awaits_result = true;
    op->message_id = channel->last_id;
    op->sent_mark = channel->sent_bytes + channel_unsent(channel);
}

void op_start(struct op *op, const struct buffer_list *buffers, bool is_first)
{
    struct checked_request *request = &op->request;
    uint64_t inline_left = BATCH_INLINE_BYTES;

    bool only_connects = request->method->id == METHOD_HELLO && !request->fields.method;
    if (only_connects || op_check_origin(op, &op->result->err) != GPUC_OK ||
        op_check_dtypes(op, &op->result->err) != GPUC_OK ||
        op_prepare_lifetimes(op, &op->result->err) != GPUC_OK) {
        op->result->handout.store = op->link->greeting.store;
        op_finish(op);
        return;
    }
    if (op->needs_lifeline && op->link->lifeline.state != LIFELINE_SETTLED)
        return;

    if (request->method->id == METHOD_MAP && !op->link->greeting.has_writable_maps)
        request->fields.flags = 0;
    /* Behind another request, waiting for a loan would cost more than the staging buffer saves. */
    bool borrows = is_first && request->arrays && !bound_are_large(request) &&
                   op->link->greeting.has_rings && transfer_may_stage(op->transfer);
    for (size_t i = 0; i < request->n_parts; i++) {
        if (bound_choose_roads(&request->parts[i], op->link, buffers, borrows, &op->result->err)) {
            op_finish(op);
            return;
        }
    }
    if (borrows) {
        op->state = OP_BORROWING;
        op->is_exclusive = true;
        bound_borrow(request, op->transfer);
        return;
    }

    /* Choose a road for each payload. */
    op->pinned_bytes = 0;
    for (size_t i = 0; i < request->n_parts; i++) {
        struct checked_request *part = &request->parts[i];
        const struct method *method = part->method;
        const gpuc_io *io = &part->fields.io;
        /* The parts of a batch may share a stream, and only those on one road move in order. */
        bool keeps_order = request->n_parts > 1 && io_is_sequential(io);

        if (method_takes_elements(method) ||
            (method->gives_elements && (io->kind || !method->gives_values)))
            payload_choose_road(&part->payload, buffers,
                                keeps_order ? 0 : min_u64(SMALL_BYTES, inline_left));
        if (part->payload.road == ROAD_INLINE)
            inline_left -= io->size_bytes;
        if (part->payload.road == ROAD_PINNED)
            op->pinned_bytes += io->size_bytes;
        /* In a batch even a small get may find the reply full, and be given a handle to read. */
        op->is_exclusive |=
            part->payload.road == ROAD_STAGED || (part != request && method->gives_elements);
    }

    struct payload *uploads = op_list_staged(op, TRANSFER_UP);
    if (uploads) {
        op->is_exclusive = true;
        /* The request follows the pieces; see op_advance. */
        op->state = OP_UPLOADING;
        transfer_start(op->transfer, TRANSFER_UP, uploads, &op->progress);
    } else if (request->payload.road != ROAD_STAGED) {
        /* One message and its reply are all that a small request takes. */
        op_send(op);
    } else if (request->fields.value) {
        /* A value has its handle already, so only the pieces are asked for. */
        request->payload.lease = value_of(request->fields.value)->handle;
        request->payload.lease_offset = request->fields.offset_bytes;
        op->state = OP_DOWNLOADING;
        transfer_start(op->transfer, TRANSFER_DOWN, &request->payload, &op->progress);
    } else {
        /* Asking for the staging buffer along with the handle saves a round trip. */
        transfer_start(op->transfer, TRANSFER_DOWN, &request->payload, &op->progress);
        op_send(op);
    }
}

bool op_advance(struct op *op)
{
    struct transfer *transfer = op->transfer;
    bool is_batch = request_is_batch(&op->request);
    bool worked = false;

    if (op->state == OP_BORROWING) {
        if (op_awaits_reply(op))
            return false;
        op_check_transfer(op);
        if (op->cancel_ns || op->is_withdrawn)
            op_fail_cancelled(op);
        if (op_has_failed(op)) {
            op_finish(op);
            return true;
        }
        bound_stage(&op->request, transfer);
        op_send(op);
        worked = true;
    }

    if (op->state == OP_UPLOADING) {
        worked = transfer_advance(transfer);
        op_check_transfer(op);
        /*
         * A piece that fails also fails the write behind it, so a lone write is sent right after
         * its last piece. A batch waits for the pieces' replies, or it would run up to that write.
         */
        if (((op_has_failed(op) || is_batch) && op_awaits_reply(op)) ||
            (!op_has_failed(op) && !transfer_is_sent(transfer)))
            return worked;
        if (!op_has_failed(op))
            op_send(op);
        transfer_return_staging(transfer);
        op->state = OP_REQUESTED;
        worked = true;
    }

    if (op->state == OP_REQUESTED) {
        if (op_awaits_reply(op))
            return worked;
        /* The daemon uses up an upload only if it reaches a write that names it. */
        for (struct payload *up = op_list_staged(op, TRANSFER_UP); up; up = up->next)
            if (op_has_failed(op) || up->is_bound)
                link_release(op->link, op->link->epoch, up->lease, true);

        /* Even if a batch has failed, the gets before the failure are owed their bytes. */
        struct payload *downloads = op_list_staged(op, TRANSFER_DOWN);
        if (!downloads) {
            op_finish(op);
            return true;
        }
        if (is_batch) {
            transfer_end(transfer);
            transfer_start(transfer, TRANSFER_DOWN, downloads, &op->progress);
        }
        op->state = OP_DOWNLOADING;
        worked = true;
    }

    if (op->state == OP_DOWNLOADING) {
        worked |= transfer_advance(transfer);
        op_check_transfer(op);
        if (op_awaits_reply(op) || !transfer_is_over(transfer))
            return worked;
        op_finish(op);
        return true;
    }
    return false;
}

gpuc_status op_receive(struct op *op, struct reply *reply, struct error *err)
{
    /* While the request itself is unanswered, all of the transfer's messages came before it. */
    bool is_for_transfer = op->is_exclusive && op->transfer->n_unanswered;
    const char *release = op->link->greeting.release;
    struct error refusal;

    if (is_for_transfer ? !transfer_receive(op->transfer, reply) : reply->purpose != FOR_CALLER)
        return error_set(err, GPUC_E_PROTOCOL, "the daemon answered out of turn");

    if (is_for_transfer) {
        op_check_transfer(op);
    } else {
        gpuc_status st = reply_status(reply, &refusal);

        if (op->is_resumed && (st == GPUC_E_VERSION || st == GPUC_E_NOT_FOUND))
            error_set(&refusal, GPUC_E_CHANGED, "the connection was lost during the read, and %s",
                      refusal.message);
        if (st == GPUC_E_CANCELLED && op->has_timed_out)
            op_fail_cancelled(op);
        if (st == GPUC_E_UNSUPPORTED && strcmp(release, GPUSTAGE_VERSION) != 0)
            error_format(&refusal, "%s\nThe daemon is release %s, and this library is %s.",
                         refusal.message, release, GPUSTAGE_VERSION);
        if (st != GPUC_OK)
            op_fail(op, &refusal);
        op->awaits_result = false;
        result_decode(op->result, &op->request, reply);
    }

    /* An op that has its answer must be done before any loss of the socket is noticed. */
    if (op->state == OP_REQUESTED || (op->state == OP_BORROWING && op->cancel_ns))
        op_advance(op);
    return GPUC_OK;
}

/* Cancelling */

bool op_can_cancel(const struct op *op)
{
    const struct link *link = op->link;

    if (op->state == OP_BORROWING)
        return !link->channel.broken;
    return link->greeting.has_cancel && !link->channel.broken && op->awaits_result &&
           link->channel.sent_bytes >= op->sent_mark;
}

bool op_send_cancel(struct op *op, uint64_t now_ns)
{
    struct channel *channel = &op->link->channel;
    struct error ignored;

    op->cancel_ns = now_ns;
    if (op->state == OP_BORROWING)
        return true; /* It ends when the loan is answered, with its request unsent. */

    struct pack_map params = channel_begin(channel, FOR_CANCEL, METHOD_CANCEL);
    pack_u64(pack_key(&params, "request"), op->message_id);
    return channel_end(channel, &ignored) == GPUC_OK;
}

void op_withdraw(struct op *op)
{
    static const struct error cause = { GPUC_E_CANCELLED, "the request was cancelled" };

    if (op->state == OP_DONE || op->is_withdrawn)
        return;
    op->is_withdrawn = true;
    if (op->state == OP_QUEUED)
        op_interrupt(op, &cause, false);
    else if (op->state == OP_UPLOADING || (op->state == OP_DOWNLOADING && !op->request.writes))
        transfer_fail(op->transfer, &cause);
    else if (op->awaits_result && op->link->greeting.has_cancel && !op->cancel_ns)
        op_send_cancel(op, 0);
}

/* When the socket closes */

bool op_may_have_written(const struct op *op)
{
    return op->request.writes && op->sent_mark && op->link->channel.sent_bytes >= op->sent_mark;
}

void op_detach_buffers(const struct op *op)
{
    for (size_t i = 0; op_is_started(op) && i < op->request.n_parts; i++) {
        const struct checked_request *part = &op->request.parts[i];

        if (part->payload.road == ROAD_PINNED)
            buffer_detach(&part->fields.io);
        for (size_t k = 0; part->arrays && k < part->fields.n_bindings; k++)
            if (part->arrays[k].payload.road == ROAD_PINNED)
                buffer_detach(&part->arrays[k].io);
    }
}

/* Queue the op again. False if it has been repeated too often, or its `io` cannot start again. */
static bool op_requeue(struct op *op)
{
    struct checked_request *request = &op->request;
    /* A lone read into a sequential sink goes on from where it stopped. */
    bool resumes = request->method->gives_elements && request->payload.is_consumed &&
                   request->payload.done_bytes;

    if (op->is_withdrawn || (!request->method->waits && op->n_repeats++ == MAX_REPEATS))
        return false;
    for (size_t i = 0; !resumes && i < request->n_parts; i++) {
        if (request->parts[i].payload.is_consumed)
            return false;
        request->parts[i].payload.done_bytes = 0;
    }
    /* A read of a value is resumed by op_check_origin, since the value knows its version. */
    if (resumes && !request->fields.value && !op->is_resumed)
        op_resume(op, request->fields.name, op->result->public.info->version,
                  &op->result->handout.store);

    op->progress.done_bytes = request->payload.done_bytes;
    op->state = OP_QUEUED;
    op->sent_mark = 0;
    op->cancel_ns = 0;
    op->is_exclusive = op->needs_lifeline = false;
    return true;
}

void op_interrupt(struct op *op, const struct error *cause, bool may_repeat)
{
    if (op->state == OP_DONE || (op->state == OP_QUEUED && may_repeat && !op->needs_lifeline))
        return;
    op_end_transfer(op);
    op->awaits_result = false;
    if (op_may_have_written(op) && !op_has_failed(op))
        error_set(&op->result->err, GPUC_E_OUTCOME_UNKNOWN,
                  "%s; the %s may or may not have taken effect", cause->message,
                  op->request.method->name);
    else if (may_repeat && !op_has_failed(op) && op_requeue(op))
        return;
    op_fail(op, cause);
    op_finish(op);
}
