#include "server/request.h"

#include <fcntl.h>

#include "server/exchange.h"

/* Holds any result that is packed after the point of no return. */
enum { RESERVED_REPLY_BYTES = 512 };

void request_init(struct request *request, struct session *session, struct exchange *exchange,
                  struct pack *out)
{
    request->session = session;
    request->exchange = exchange;
    request->out = out;
    request->task.caller = &session->caller;
    request->task.err = &exchange->err;
    request->task.inline_left_bytes = &exchange->inline_left_bytes;
}

void request_aim(struct request *request, const msgpack_object *method, const msgpack_object *map)
{
    request->method = method;
    request->map = map;
    request->command = command_find(method);
    request->task.overlaps = request->command && (request->command->flags & COMMAND_OVERLAPS) &&
                             object_get(map, "buffer");
}

gpuc_status request_decode(struct request *request)
{
    const struct command *command = request->command;
    const struct error *unavailable = &task_store(&request->task)->unavailable;
    struct decoder decoder = { request->session, request->exchange->message, request->task.err };

    if (!request->method)
        return decoder.err->code;
    if (!command)
        return error_set(decoder.err, GPUC_E_UNSUPPORTED, "there is no method '%.*s'",
                         (int)min_u64(request->method->via.str.size, 64),
                         request->method->via.str.ptr);
    if (request->parent && (command->flags & COMMAND_ALONE))
        return error_set(decoder.err, GPUC_E_INVALID, "a batch may not hold %s", command->name);
    if (unavailable->code != GPUC_OK && !(command->flags & COMMAND_ALWAYS))
        return error_set(decoder.err, GPUC_E_UNAVAILABLE, "%s", unavailable->message);
    return params_decode(&request->params, request->map, command->name, command->signature,
                         &decoder);
}

static gpuc_status request_check_room(struct request *request, size_t more_bytes)
{
    if (request->out->failed)
        return error_no_memory(request->task.err);
    if (request->out->size + more_bytes > WIRE_REPLY_BYTES)
        return error_set(request->task.err, GPUC_E_LIMIT, "the reply would be longer than %d bytes",
                         WIRE_REPLY_BYTES);
    return GPUC_OK;
}

gpuc_status request_check_reply(struct request *request)
{
    return request_check_room(request, 0);
}

gpuc_status request_pass_fd(struct request *request, int fd)
{
    pack_u64(pack_key(&request->result, "fds"), 1);
    request->exchange->passed_fd = fcntl(fd, F_DUPFD_CLOEXEC, 0);
    if (request->exchange->passed_fd < 0)
        return error_set(request->task.err, GPUC_E_LIMIT, "cannot pass a descriptor: %m");
    return request_check_reply(request);
}

void request_spend_upload(const struct request *request)
{
    struct caller *caller = request->task.caller;
    uint64_t id;

    if (!request->command || !(request->command->signature.one_of & PARAM(UPLOAD)) ||
        !object_u64(object_get(request->map, "upload"), &id))
        return;

    struct lease *upload = lease_lookup(caller, id);
    if (upload && upload->kind == LEASE_UPLOAD)
        lease_end(caller, upload, false);
}

static gpuc_status request_dispatch(struct task *task)
{
    struct request *request = request_of(task);
    gpuc_status st = request_decode(request);
    if (st != GPUC_OK)
        return st;

    pack_reserve(request->out, RESERVED_REPLY_BYTES);
    st = request_check_room(request, RESERVED_REPLY_BYTES);
    if (st != GPUC_OK)
        return st;
    request->result = pack_map(request->out);
    return request->command->run(request);
}

static void on_task_concluded(struct task *task)
{
    struct request *request = request_of(task);

    /* Writes have checked before their commit, so this fails only what changed nothing. */
    if (task->status == GPUC_OK)
        task->status = request_check_reply(request);
    if (task->status == GPUC_OK && !request->parent)
        session_answer(request->session, request->exchange);
}

static void on_task_done(struct task *task)
{
    struct request *request = request_of(task);

    task->err->code = task->status;
    request_spend_upload(request);
    if (request->finish)
        request->finish(request);
    if (request->command)
        latency_record(&request->session->server->latencies[request->command - commands],
                       clock_now_ns() - request->started_ns, task->status != GPUC_OK);
    request->done(request);
}

void request_start(struct request *request, void (*done)(struct request *request))
{
    request->done = done;
    request->started_ns = clock_now_ns();
    request->task.concluded = on_task_concluded;
    request->task.done = on_task_done;
    task_start(&request->task, request_dispatch);
}
