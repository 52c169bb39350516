/* One call of a method, alone or in a batch: its parameters, task and result. Loop thread. */
#pragma once

#include "server/command.h"

struct request {
    struct session *session;
    struct exchange *exchange;
    struct request *parent; /* The batch that it is in. */
    const msgpack_object *method, *map;
    const struct command *command; /* NULL if there is no such method. */
    struct params params;

    struct task task;
    uint64_t started_ns;
    void (*finish)(struct request *request); /* The command's own last word, if it needs one. */
    void (*done)(struct request *request);   /* `task.status` tells how it went. */

    struct pack *out;
    struct pack_map result;
    struct pack_map versions; /* An eval's. */

    /* A batch's. A plain one that fails keeps the results so far, which lie in `out`. */
    size_t n_answered;
    struct maybe failed_index;
    size_t results_start, results_end;
};

static inline struct request *request_of(struct task *task)
{
    return CONTAINER_OF(task, struct request, task);
}

/* `request` starts zeroed. Its result will go at the end of `out`. */
void request_init(struct request *request, struct session *session, struct exchange *exchange,
                  struct pack *out);

/* `map` may be NULL. A request that was never aimed fails with its exchange's error. */
void request_aim(struct request *request, const msgpack_object *method, const msgpack_object *map);

/* Check the method, and fill in `params`. */
gpuc_status request_decode(struct request *request);

void request_start(struct request *request, void (*done)(struct request *request));

/* A write uses up the upload that it names, whatever becomes of the write. */
void request_spend_upload(const struct request *request);

/* Refuse a reply that has run out of memory, or grown past the limit. */
gpuc_status request_check_reply(struct request *request);

/* Send a duplicate of `fd` with the reply. */
gpuc_status request_pass_fd(struct request *request, int fd);
