/* The methods on the requests in progress: ps and cancel. Neither waits for anything. */
#include <inttypes.h>

#include "server/methods/handlers.h"
#include "wire/text.h"

enum {
    SHOWN_REQUESTS = 1000,
    SHOWN_NAME_BYTES = 512, /* Room for any name, and its ~user/. */
    SHOWN_PROGRAM_BYTES = 200,
};

static const char *task_state_name(enum task_state state)
{
    switch (state) {
    case TASK_RUNNING:
        break;
    case TASK_QUEUED:
        return "queued";
    case TASK_AWAITING_LOCK:
        return "lock";
    case TASK_AWAITING_MEMORY:
        return "memory";
    case TASK_AWAITING_LOOKUP:
        return "lookup";
    case TASK_AWAITING_DISK:
        return "disk";
    case TASK_COMPILING:
        return "compiling";
    case TASK_WATCHING:
        return "waiting";
    }
    return "running";
}

/* Whether the client that sent `request` may see the text of `other`, and cancel it. */
static bool request_may_manage(const struct request *request, const struct request *other)
{
    const struct credentials *who = &request->task->caller->who;

    return who->privileged || who->uid == other->task->caller->who.uid;
}

/* The start of a parameter's text, or nil. It may not have been checked yet, so it is escaped. */
static void put_excerpt(struct pack_map *map, const msgpack_object *params, const char *key,
                        size_t max_bytes)
{
    const msgpack_object *value = object_get(params, key);
    bool is_text = object_is(value, MSGPACK_OBJECT_STR);
    char text[SHOWN_NAME_BYTES + 1];

    if (is_text)
        text_escape(text, max_bytes + 1, value->via.str.ptr, value->via.str.size, TEXT_KEEP_LINES);
    pack_str(pack_key(map, key), is_text ? text : NULL);
}

static void put_request(struct pack_list *list, struct request *ps, const struct request *shown)
{
    const struct task *task = shown->task;
    const struct credentials *who = &task->caller->who;
    const msgpack_object *params = request_may_manage(ps, shown) ? shown->params_map : NULL;
    struct pack_map map = pack_map(pack_item(list));

    pack_u64(pack_key(&map, "id"), task->id);
    pack_str(pack_key(&map, "user"), accounts_name(&ps->state->accounts, ACCOUNT_USER, who->uid));
    pack_u64(pack_key(&map, "uid"), who->uid);
    pack_u64(pack_key(&map, "pid"), (uint64_t)who->pid);
    pack_u64(pack_key(&map, "connection"), task->caller->id);
    pack_str(pack_key(&map, "method"), shown->params.method ? shown->params.method->name : NULL);
    pack_str(pack_key(&map, "state"), task_state_name(task->state));
    pack_bool(pack_key(&map, "cancelled"), task->interruption == TASK_CANCELLED);
    pack_u64(pack_key(&map, "age_us"), (clock_now_ns() - shown->started_ns) / 1000);
    reply_device_time(&map, task->time);
    put_excerpt(&map, params, "name", SHOWN_NAME_BYTES);
    put_excerpt(&map, params, "program", SHOWN_PROGRAM_BYTES);
}

gpuc_status handle_ps(struct request *request)
{
    struct pack_list list = pack_list(pack_key(&request->result, "requests"));
    const struct request *other;
    size_t n_omitted = 0;

    scheduler_count_all(&task_engine(request->task)->scheduler);

    /* Waits come last, so that a crowd of them cannot push the work off the list. */
    for (int waits = 0; waits <= 1; waits++) {
        TAILQ_FOREACH(other, &request->state->requests, link) {
            if (other->task == request->task || (other->task->state == TASK_WATCHING) != waits)
                continue;
            if (list.n_items < SHOWN_REQUESTS)
                put_request(&list, request, other);
            else
                n_omitted++;
        }
    }
    pack_u64(pack_key(&request->result, "omitted"), n_omitted);
    return GPUC_OK;
}

gpuc_status handle_cancel(struct request *request)
{
    const struct params *params = &request->params;
    struct error *err = request->task->err;
    struct request *other;

    if (params->id.given == params->request.given)
        return error_set(err, GPUC_E_INVALID, "cancel needs exactly one of 'id' and 'request'");
    if (params->request.value > UINT32_MAX)
        return error_set(err, GPUC_E_INVALID, "'request' must be a 32-bit id");
    if (params->request.given)
        return GPUC_OK; /* The session did it when it read the message; see server/lookahead.h. */

    TAILQ_FOREACH(other, &request->state->requests, link)
        if (other->task->id == params->id.value && other != request)
            break;
    if (!other)
        return error_set(err, GPUC_E_NOT_FOUND, "no request %" PRIu64 " is in progress",
                         params->id.value);
    if (!request_may_manage(request, other))
        return error_set(err, GPUC_E_DENIED, "request %" PRIu64 " is another user's",
                         params->id.value);
    task_interrupt(other->task, TASK_CANCELLED);
    return GPUC_OK;
}
