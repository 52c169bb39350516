#include "server/exchange.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/dispatch.h"
#include "server/envelope.h"
#include "server/request/reply.h"
#include "wire/limits.h"

enum {
    USUAL_REPLY_BYTES = 700, /* So that most replies take one allocation. */
    /* Decoding a message past either of these would hold up the loop. */
    LARGE_MESSAGE_BYTES = WIRE_INLINE_BYTES + (1 << 20),
    LARGE_MESSAGE_ITEMS = 1 << 15,
    BYTES_PER_PAUSE = 32 << 10, /* In decoding a large message, and in copying a large reply. */
};

void exchange_close_fd(struct exchange *exchange)
{
    if (exchange->reply.fd >= 0)
        close(exchange->reply.fd);
    exchange->reply.fd = -1;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    exchange_close_fd(exchange);
    message_free(exchange->request.message);
    free(exchange->undecoded.bytes);
    pack_deinit(&exchange->reply.pack);
    free(exchange);
}

/* The id of a request that cannot be decoded whole, if it starts as one should. */
static uint32_t id_at(const struct inbox *inbox)
{
    enum { ARRAY_OF_4 = 0x94, UINT_8 = 0xcc, UINT_32 = 0xce };
    const unsigned char *bytes = (const unsigned char *)inbox->bytes + inbox->start;
    uint32_t id = 0;

    if (inbox_size(inbox) < 3 || bytes[0] != ARRAY_OF_4 || bytes[1] != WIRE_REQUEST)
        return 0;
    if (bytes[2] < UINT_8 || bytes[2] > UINT_32)
        return bytes[2] < 0x80 ? bytes[2] : 0;
    for (size_t i = 3; i < min_u64(3 + (1U << (bytes[2] - UINT_8)), inbox_size(inbox)); i++)
        id = id << 8 | bytes[i];
    return id;
}

/* Find the id, the method and the parameters in the msgpack-RPC array. */
static gpuc_status exchange_unwrap(struct exchange *exchange)
{
    struct envelope envelope;
    gpuc_status st = envelope_open(exchange->request.message, &envelope, &exchange->err);

    exchange->id = envelope.id;
    if (st == GPUC_OK)
        request_set_call(&exchange->request, envelope.method_name, envelope.params);
    return st;
}

/* Waits. As message_new, but it lets others run in between. */
static struct message *message_decode_paced(struct task *task, const char *bytes, size_t size)
{
    struct message *message = NULL;
    msgpack_unpack_return result = MSGPACK_UNPACK_CONTINUE;
    msgpack_unpacked unpacked = { 0 };
    msgpack_unpacker unpacker;

    if (!msgpack_unpacker_init(&unpacker, BYTES_PER_PAUSE))
        return NULL;
    if (!msgpack_unpacker_reserve_buffer(&unpacker, size))
        result = MSGPACK_UNPACK_NOMEM_ERROR;
    for (size_t at = 0; at < size && result == MSGPACK_UNPACK_CONTINUE; at += BYTES_PER_PAUSE) {
        size_t piece_bytes = min_u64(size - at, BYTES_PER_PAUSE);

        memcpy(msgpack_unpacker_buffer(&unpacker), bytes + at, piece_bytes);
        msgpack_unpacker_buffer_consumed(&unpacker, piece_bytes);
        result = msgpack_unpacker_next(&unpacker, &unpacked);
        task_yield(task);
    }

    /* The zone has a reference to the buffer, which strings point into. */
    if (result == MSGPACK_UNPACK_SUCCESS && unpacked.zone && (message = malloc(sizeof *message))) {
        *message = (struct message){ unpacked.data, *unpacked.zone };
        free(msgpack_unpacked_release_zone(&unpacked));
    }
    msgpack_unpacked_destroy(&unpacked);
    msgpack_unpacker_destroy(&unpacker);
    return message;
}

/* Waits. Does for a large message what exchange_take has done for any other. */
static void exchange_decode(struct exchange *exchange)
{
    exchange->request.message =
        message_decode_paced(&exchange->task, exchange->undecoded.bytes + exchange->undecoded.start,
                             exchange->undecoded.size);
    free(exchange->undecoded.bytes);
    exchange->undecoded.bytes = NULL;

    gpuc_status st =
        exchange->request.message ? exchange_unwrap(exchange) : error_no_memory(&exchange->err);
    exchange->malformed = st != GPUC_OK;
}

/* Waits. Replaces what has been packed with the error. A plain batch keeps its results so far. */
static void exchange_pack_error(struct exchange *exchange)
{
    struct outgoing *reply = &exchange->reply;
    struct pack former = reply->pack;

    reply->pack = (struct pack){ 0 };

    struct pack_map error = reply_begin_error(&reply->pack, exchange->id, &exchange->err);
    if (reply->failed_index.given)
        pack_u64(pack_key(&error, "index"), reply->failed_index.value);
    if (reply->failed_index.given && reply->results_start) {
        pack_array(pack_key(&error, "results"), reply->failed_index.value);
        pack_reserve(&reply->pack, reply->results_end - reply->results_start + 1);
        for (size_t at = reply->results_start; at < reply->results_end; at += BYTES_PER_PAUSE) {
            pack_raw(&reply->pack, former.bytes + at,
                     min_u64(reply->results_end - at, BYTES_PER_PAUSE));
            task_yield(&exchange->task);
        }
    }
    pack_nil(&reply->pack);
    task_free(&exchange->task, former.bytes);
    exchange_close_fd(exchange);
}

/* Waits. This is the whole of a task. */
static void exchange_run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    struct request *request = &exchange->request;
    struct outgoing *reply = &exchange->reply;

    if (exchange->undecoded.bytes)
        exchange_decode(exchange);
    pack_reserve(&reply->pack, USUAL_REPLY_BYTES);
    reply_begin_result(&reply->pack, exchange->id);
    if (!exchange->malformed) {
        TAILQ_INSERT_TAIL(&request->state->requests, request, link);
        exchange->err.code = dispatch(request);
        TAILQ_REMOVE(&request->state->requests, request, link);
    }

    /* What a stop cuts short gets no answer, as after a crash, so the client repeats its reads. */
    if (task->interruption == TASK_STOPPING && exchange->err.code == GPUC_E_UNAVAILABLE)
        pack_truncate(&reply->pack, 0);
    else if (exchange->err.code != GPUC_OK)
        exchange_pack_error(exchange);
    reply->send(reply);

    message_free(request->message);
    request->message = NULL;
}

bool exchange_take(struct inbox *inbox, struct caller *caller, struct server_state *state,
                   struct exchange **taken)
{
    struct error err;
    gpuc_status st = inbox_scan(inbox, &err);

    *taken = NULL;
    if (st == GPUC_OK && !inbox->scan.complete)
        return true;

    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange)
        return false;
    *exchange = (struct exchange){
        .request = { &exchange->task, state, NULL, &exchange->reply },
        .task = { exchange_run, NULL, caller, &exchange->err, WIRE_INLINE_BYTES },
        .reply.fd = -1,
        .id = id_at(inbox),
    };

    if (st != GPUC_OK) {
        exchange->err = err;
    } else if (inbox->scan.size > LARGE_MESSAGE_BYTES ||
               inbox->scan.n_items > LARGE_MESSAGE_ITEMS) {
        exchange->undecoded.size = inbox->scan.size;
        exchange->undecoded.bytes = inbox_take_bytes(inbox, &exchange->undecoded.start);
        st = exchange->undecoded.bytes ? GPUC_OK : error_no_memory(&exchange->err);
    } else {
        st = inbox_take(inbox, &exchange->request.message, &exchange->err);
        if (st == GPUC_OK)
            st = exchange_unwrap(exchange);
    }
    exchange->malformed = st != GPUC_OK;

    const struct request *request = &exchange->request;
    exchange->task.overlaps = request->params.method && request->params.method->overlaps &&
                              object_get(request->params_map, "buffer");
    *taken = exchange;
    return true;
}
