/*
 * The outcome of a request: its first failure, or the daemon's reply as a gpuc_result. A result
 * holds the handles in that reply. Runs on the thread that uses the connection.
 */
#pragma once

#include "lib/request/request.h"

struct request_result {
    gpuc_result public;
    struct handout handout;
    struct reply reply; /* Its message owns all that `public` points to. */
    bool has_values;    /* If so, the handles are kept until the result is freed. */
    bool has_handles;   /* Some of those values did not come with the reply. */
    bool is_read_next;  /* Its request has GPUC_READ_NEXT. */
    bool is_released;
    struct error err;
};

/* NULL if memory runs out. */
struct request_result *result_new(struct link *link, void *tag);

/* Takes NULL. */
void result_free(struct request_result *result);

/* Record a failure, unless there is an earlier one. */
void result_fail(struct request_result *result, const struct error *err);

/* Give one result of a batch a failure of its own, unless it has one. */
void result_fail_part(struct request_result *result, size_t index, const struct error *err);

/*
 * Take over the reply to `request`, in place of that to any earlier attempt, and decode it. Inline
 * elements go to their sinks, and handles to their payloads. This records its own failures, but not
 * the daemon's error.
 */
void result_decode(struct request_result *result, struct checked_request *request,
                   struct reply *reply);

/* Queue the release of every handle in the reply. */
void result_release(struct request_result *result);
