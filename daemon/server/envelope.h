/* The msgpack-RPC array around a request: [0, id, method, [params]]. Any thread. */
#pragma once

#include "wire/message.h"

struct envelope {
    uint32_t id; /* 0 if the message has none, and that is the id of the reply to it. */
    const msgpack_object *method_name;
    const msgpack_object *params; /* NULL for none. It is a map, unless the request is at fault. */
};

/* It fails if the message is no request. */
gpuc_status envelope_open(const struct message *message, struct envelope *envelope,
                          struct error *err);

/* Whether it is a valid `cancel` by `request`. If so, it gives that id. */
bool envelope_is_cancel(const struct envelope *envelope, uint32_t *request_id);
