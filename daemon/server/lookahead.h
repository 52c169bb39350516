/*
 * A `cancel` that names a request of its own connection takes effect when it is read, though that
 * request, and perhaps others, are ahead of it. So while a session cannot start its next request,
 * it looks through the messages behind that one. They stay in the inbox, and the cancels among them
 * are remembered for the requests that have yet to be taken. Loop thread.
 */
#pragma once

#include "wire/inbox.h"

/* Zero it. Its offsets count from the start of the inbox's next message. */
struct lookahead {
    size_t searched_bytes; /* No cancel that has not been seen ends within these. */
    size_t seen_bytes;     /* The whole messages that have been looked at. */
    struct scan scan;      /* Of the message after those. */
    bool stopped;          /* That one is malformed, so nothing follows it. */

    struct noted_cancel {
        uint32_t request_id;
        size_t end_bytes;
    } cancels[WIRE_REQUESTS_IN_FLIGHT];
    size_t n_cancels;
};

/* Find the next cancel that has not been seen yet. False if there is none for now. */
bool lookahead_find_cancel(struct lookahead *ahead, const struct inbox *inbox,
                           uint32_t *request_id);

/*
 * A message of `size_bytes` has been taken from the inbox. True if a cancel behind it names `id`.
 */
bool lookahead_note_taken(struct lookahead *ahead, size_t size_bytes, uint32_t id);
