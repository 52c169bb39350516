#include "server/command.h"

#include <inttypes.h>

#include "engine/wait.h"
#include "server/reply.h"
#include "server/request.h"

/* Writing */

static gpuc_status answer_change(struct task *task, const struct vector *vector,
                                 const struct lease *mapping)
{
    struct request *request = request_of(task);

    if (vector)
        reply_vector(&request->result, request->session, vector);
    if (!mapping)
        return request_check_reply(request);

    const struct allocation *allocation = mapping->hold.block->allocation;
    pack_u64(pack_key(&request->result, "mapping"), mapping->id);
    pack_u64(pack_key(&request->result, "allocation"), allocation->id);
    pack_u64(pack_key(&request->result, "allocation_bytes"), allocation->memory.size_bytes);
    return request_pass_fd(request, allocation->memory.fd);
}

static gpuc_status cmd_write(struct request *request)
{
    request->params.change.kind = request->command->change;
    return write_start(&request->task, &request->params.change, 1, answer_change);
}

static gpuc_status answer_upload(struct task *task, const struct lease *upload)
{
    pack_u64(pack_key(&request_of(task)->result, "upload"), upload->id);
    return GPUC_OK;
}

static gpuc_status cmd_upload(struct request *request)
{
    return upload_start(&request->task, request->params.change.size.value, answer_upload);
}

static gpuc_status cmd_piece(struct request *request)
{
    const struct change *piece = &request->params.change;
    struct source source = { piece->source.bytes, piece->source.pinned };

    return piece_start(&request->task, piece->source.upload.value, piece->offset.value, &source,
                       piece->size);
}

/* Reading */

static gpuc_status answer_vector(struct task *task, const struct vector *vector)
{
    return answer_change(task, vector, NULL);
}

static gpuc_status cmd_stat(struct request *request)
{
    struct task *task = &request->task;
    const struct change *asked = &request->params.change;
    const struct vector *vector = store_find(task_store(task), &asked->name);

    gpuc_status st = version_check(task, &asked->name, vector, asked->if_version);
    if (st == GPUC_OK && !(vector && access_may_see(&task->caller->who, vector)))
        st = access_check(&task->caller->who, &asked->name, vector, ACCESS_READ, task->err);
    return st == GPUC_OK ? answer_vector(task, vector) : st;
}

static gpuc_status answer_reading(struct task *task, const struct vector *vector,
                                  struct portion portion)
{
    struct request *request = request_of(task);

    if (vector) {
        reply_vector(&request->result, request->session, vector);
        pack_u64(pack_key(&request->result, "size"), portion.size_bytes);
    }
    reply_portion(&request->result, portion);
    return request_check_reply(request);
}

static struct reading reading_of(const struct params *params)
{
    return (struct reading){
        .name = params->change.name,
        .handle = params->handle,
        .if_version = params->change.if_version,
        .offset = params->change.offset,
        .size = params->change.size,
        .max_inline = params->max_inline,
        .pinned = params->change.source.pinned,
    };
}

static gpuc_status cmd_get(struct request *request)
{
    struct reading reading = reading_of(&request->params);

    return get_start(&request->task, &reading, answer_reading);
}

static gpuc_status cmd_read(struct request *request)
{
    struct reading reading = reading_of(&request->params);

    return read_start(&request->task, &reading, answer_reading);
}

static gpuc_status cmd_wait(struct request *request)
{
    const struct params *params = &request->params;

    return wait_start(&request->task, &params->change.name, params->version, params->timeout_ms,
                      answer_vector);
}

/* eval */

static void answer_assigned(struct task *task, const char *identifier, uint64_t version)
{
    pack_u64(pack_key(&request_of(task)->versions, identifier), version);
}

static gpuc_status answer_value_count(struct task *task, size_t n_values)
{
    pack_array(pack_key(&request_of(task)->result, "values"), n_values);
    return request_check_reply(request_of(task));
}

static gpuc_status answer_value(struct task *task, const gpuc_type *type, struct portion portion)
{
    struct pack_map value = pack_map(request_of(task)->out);

    reply_type(&value, type);
    reply_portion(&value, portion);
    return request_check_reply(request_of(task));
}

static gpuc_status cmd_eval(struct request *request)
{
    static const struct eval_answers answers = { answer_assigned, answer_value_count,
                                                 answer_value };
    struct params *params = &request->params;

    params->evaluation.attributes = params->change.attributes;
    params->evaluation.max_inline = params->max_inline;
    request->versions = pack_map(pack_key(&request->result, "versions"));
    return eval_start(&request->task, &params->evaluation, &answers);
}

/* Leases */

static gpuc_status answer_buffer(struct task *task, const struct lease *buffer)
{
    struct request *request = request_of(task);

    pack_u64(pack_key(&request->result, "buffer"), buffer->id);
    pack_u64(pack_key(&request->result, "size"), buffer->size_bytes);
    pack_u64(pack_key(&request->result, "segment"), buffer->segment->id);
    return request_pass_fd(request, buffer->segment->fd);
}

static gpuc_status cmd_lend(struct request *request)
{
    return lend_start(&request->task, request->params.change.size.value, request->params.min_size,
                      answer_buffer);
}

static gpuc_status cmd_release(struct request *request)
{
    struct caller *caller = request->task.caller;
    struct lease *lease = lease_lookup(caller, request->params.lease.value);
    if (!lease)
        return error_set(request->task.err, GPUC_E_NOT_FOUND,
                         "this connection has no lease %" PRIu64, request->params.lease.value);

    lease_end(caller, lease, maybe_or(request->params.reuse, true));
    return GPUC_OK;
}

/* The table */

#define NAME PARAM(NAME)
#define GUARD PARAM(IF_VERSION)
#define TYPE (PARAM(DTYPE) | PARAM(SHAPE))
#define RANGE (PARAM(OFFSET) | PARAM(SIZE))
#define ATTRIBUTES (PARAM(MODE) | PARAM(GROUP))
#define PINNED (PARAM(BUFFER) | PARAM(BUFFER_OFFSET))
#define SOURCE (PARAM(DATA) | PARAM(BUFFER) | PARAM(UPLOAD))

/* clang-format off */
const struct command commands[] = {
    /* name, run, { required, optional, one of }, flags, change */
    { "hello",   cmd_hello,   { 0 }, COMMAND_ALWAYS },
    { "stats",   cmd_stats,   { 0 }, COMMAND_ALWAYS },
    { "create",  cmd_write,   { NAME | TYPE, GUARD | ATTRIBUTES | PARAM(CAPACITY) }, 0, CHANGE_CREATE },
    { "put",     cmd_write,   { NAME | TYPE, GUARD | ATTRIBUTES | PINNED, SOURCE }, 0, CHANGE_PUT },
    { "append",  cmd_write,   { NAME | TYPE, GUARD | ATTRIBUTES | PINNED, SOURCE }, 0, CHANGE_APPEND },
    { "write",   cmd_write,   { NAME, GUARD | RANGE | PINNED, SOURCE }, 0, CHANGE_OVERWRITE },
    { "reserve", cmd_write,   { NAME | PARAM(CAPACITY), GUARD }, 0, CHANGE_RESERVE },
    { "resize",  cmd_write,   { NAME | PARAM(LENGTH), GUARD }, 0, CHANGE_RESIZE },
    { "rm",      cmd_write,   { NAME, GUARD }, 0, CHANGE_REMOVE },
    { "mv",      cmd_write,   { NAME | PARAM(TO), GUARD | PARAM(REPLACE) }, 0, CHANGE_RENAME },
    { "chmod",   cmd_write,   { NAME | PARAM(MODE), GUARD }, 0, CHANGE_ATTRIBUTES },
    { "chgrp",   cmd_write,   { NAME | PARAM(GROUP), GUARD }, 0, CHANGE_ATTRIBUTES },
    { "map",     cmd_write,   { NAME, GUARD }, COMMAND_ALONE, CHANGE_MAP },
    { "commit",  cmd_write,   { NAME | PARAM(ALLOCATION), GUARD | PARAM(LENGTH) }, 0, CHANGE_COMMIT_MAPPED },
    { "upload",  cmd_upload,  { PARAM(SIZE) } },
    { "piece",   cmd_piece,   { PARAM(UPLOAD) | PARAM(OFFSET), PINNED | PARAM(SIZE), PARAM(DATA) | PARAM(BUFFER) }, COMMAND_OVERLAPS },
    { "stat",    cmd_stat,    { NAME, GUARD } },
    { "ls",      cmd_ls,      { 0, PARAM(PREFIX) | PARAM(AFTER) | PARAM(LIMIT) } },
    { "get",     cmd_get,     { NAME, GUARD | RANGE | PINNED | PARAM(MAX_INLINE) } },
    { "read",    cmd_read,    { PARAM(HANDLE) | RANGE, PINNED }, COMMAND_OVERLAPS },
    { "wait",    cmd_wait,    { NAME, PARAM(VERSION) | PARAM(TIMEOUT_MS) }, COMMAND_ALONE },
    { "eval",    cmd_eval,    { PARAM(PROGRAM), PARAM(BINDINGS) | PARAM(IF_VERSIONS) | ATTRIBUTES | PARAM(MAX_INLINE) } },
    { "batch",   cmd_batch,   { PARAM(REQUESTS), PARAM(ATOMIC) }, COMMAND_ALONE },
    { "lend",    cmd_lend,    { PARAM(SIZE), PARAM(MIN_SIZE) }, COMMAND_ALONE },
    { "release", cmd_release, { PARAM(LEASE), PARAM(REUSE) } },
};
/* clang-format on */

const size_t n_commands = ARRAY_LEN(commands);

const struct command *command_find(const msgpack_object *method)
{
    for (size_t i = 0; i < n_commands; i++)
        if (object_is_text(method, commands[i].name))
            return &commands[i];
    return NULL;
}
