#include "server/exchange.h"

#include <stdlib.h>
#include <unistd.h>

#include "server/reply.h"

enum { USUAL_REPLY_BYTES = 700 }; /* So that most replies take one allocation. */

void exchange_close_fd(struct exchange *exchange)
{
    if (exchange->passed_fd >= 0)
        close(exchange->passed_fd);
    exchange->passed_fd = -1;
}

void exchange_free(struct exchange *exchange)
{
    if (!exchange)
        return;
    exchange_close_fd(exchange);
    message_free(exchange->message);
    pack_deinit(&exchange->reply);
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

static gpuc_status exchange_decode(struct exchange *exchange)
{
    const msgpack_object *root = &exchange->message->root;
    const msgpack_object *parts = root->via.array.ptr;
    uint64_t kind, id;

    if (root->type != MSGPACK_OBJECT_ARRAY || root->via.array.size != 4 ||
        !object_u64(&parts[0], &kind) || kind != WIRE_REQUEST || !object_u64(&parts[1], &id) ||
        id > UINT32_MAX)
        return error_set(&exchange->err, GPUC_E_PROTOCOL,
                         "a request is [0, id, method, [params]], with a 32-bit id");
    exchange->id = (uint32_t)id;
    if (parts[2].type != MSGPACK_OBJECT_STR || parts[3].type != MSGPACK_OBJECT_ARRAY)
        return error_set(&exchange->err, GPUC_E_PROTOCOL,
                         "a request is [0, id, method, [params]], with a string and an array");

    /* Anything but one map is passed on as it is, to be refused as a request like any other. */
    const msgpack_object_array *params = &parts[3].via.array;
    request_aim(&exchange->request, &parts[2],
                params->size == 0   ? NULL
                : params->size == 1 ? params->ptr
                                    : &parts[3]);
    return GPUC_OK;
}

bool exchange_take(struct session *session, struct exchange **taken)
{
    struct message *message;
    struct error err;
    gpuc_status st = inbox_take(&session->inbox, &message, &err);

    *taken = NULL;
    if (st == GPUC_OK && !message)
        return true;

    struct exchange *exchange = calloc(1, sizeof *exchange);
    if (!exchange) {
        message_free(message);
        return false;
    }
    exchange->message = message;
    exchange->passed_fd = -1;
    exchange->inline_left_bytes = WIRE_INLINE_BYTES;
    request_init(&exchange->request, session, exchange, &exchange->reply);

    if (st == GPUC_OK) {
        st = exchange_decode(exchange);
    } else {
        exchange->err = err;
        exchange->id = id_at(&session->inbox);
    }
    exchange->fatal = st != GPUC_OK;
    *taken = exchange;
    return true;
}

static void exchange_answer_error(struct exchange *exchange)
{
    const struct request *request = &exchange->request;
    struct pack *reply = &exchange->reply;
    struct pack body = *reply;

    *reply = (struct pack){ 0 };

    struct pack_map error = reply_begin_error(reply, exchange->id, &exchange->err);
    if (request->failed_index.given)
        pack_u64(pack_key(&error, "index"), request->failed_index.value);
    if (request->failed_index.given && request->results_start) {
        pack_array(pack_key(&error, "results"), request->failed_index.value);
        pack_raw(reply, body.bytes + request->results_start,
                 request->results_end - request->results_start);
    }
    pack_nil(reply);
    pack_deinit(&body);
    exchange_close_fd(exchange);
}

static void on_request_done(struct request *request)
{
    struct exchange *exchange = request->exchange;

    /* What a stop cuts short gets no answer, as after a crash, so the client repeats its reads. */
    if (request->task.cancelled && request->task.status == GPUC_E_UNAVAILABLE)
        pack_truncate(&exchange->reply, 0);
    else if (request->task.status != GPUC_OK)
        exchange_answer_error(exchange);
    message_free(exchange->message);
    exchange->message = NULL;
    exchange->finished = true;
    exchange->done(exchange);
}

void exchange_start(struct exchange *exchange, void (*done)(struct exchange *exchange))
{
    exchange->done = done;
    pack_reserve(&exchange->reply, USUAL_REPLY_BYTES);
    reply_begin_result(&exchange->reply, exchange->id);
    request_start(&exchange->request, on_request_done);
}
