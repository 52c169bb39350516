/* One call of a method, alone or in a batch, as its handler sees it. Loop thread. */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"
#include "server/request/accounts.h"
#include "server/request/latency.h"
#include "server/transport/ring_watch.h"
#include "server/transport/transport.h"
#include "wire/message.h"
#include "wire/pack.h"

/* What the requests of all connections share. */
struct server_state {
    struct engine *engine;
    TAILQ_HEAD(, request) requests; /* Those in progress, oldest first. A batch is one. */
    struct accounts accounts;
    struct ring_watch ring_watch;
    struct latency latencies[METHOD_COUNT];
    uint64_t started_ns;
    char run_id[17];
};

/* The reply to one message, while it is being made. The requests of a batch share one. */
struct outgoing {
    struct pack pack; /* If it has `failed`, there is no way to tell the client what happened. */
    int fd;           /* A descriptor that goes with it, or -1. */
    void (*send)(struct outgoing *reply); /* Calls after the first do nothing. */

    /* For a batch's error: the request that failed, and where the earlier results lie. */
    struct maybe failed_index;
    size_t results_start, results_end;
};

struct request {
    struct task *task;
    struct server_state *state;
    struct message *message;
    struct outgoing *reply;
    bool in_batch;
    struct transport *transport; /* The connection's. NULL in a batch. */

    const msgpack_object *method_name, *params_map; /* As they came. The map may be NULL. */
    struct params params;                           /* Its method is NULL if there is no such. */
    struct pack_map result;                         /* Open, at the end of the reply. */

    uint64_t started_ns;
    uint64_t first_lease_id; /* A failure ends the caller's leases from this one on. */
    TAILQ_ENTRY(request) link;
};

/* Say what is called. This finds the method, but checks nothing. */
void request_set_call(struct request *request, const msgpack_object *method_name,
                      const msgpack_object *params_map);

/* Refuse a reply that has run out of memory, or that `more_bytes` would take past its limit. */
gpuc_status request_check_reply(struct request *request, size_t more_bytes);

/* Send a duplicate of `fd` with the reply. */
gpuc_status request_pass_fd(struct request *request, int fd);

/*
 * Send the reply now, if `st` is GPUC_OK, and return the request's final status. A handler that has
 * much to clean up calls this first, so that the client does not wait for that.
 */
gpuc_status request_send(struct request *request, gpuc_status st);
