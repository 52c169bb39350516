/* How many puts fit in one message, which records can fill early. Any thread. */
#pragma once

#include <stdbool.h>

#include "wire/error.h"

/* As many as release 0.1.0 can load in one message, with the longest names and shapes. */
enum { MESSAGE_MAX_PUTS = 32768 };

/* What some puts take. It starts zeroed. */
struct message_room {
    size_t n_puts, size_bytes, n_items;
};

/*
 * Count one more put, and say whether they all fit. `margin` is 1 for bare puts, and 2 to leave
 * room for any attributes. `group` may be NULL.
 */
gpuc_status message_room_add(struct message_room *room, const gpuc_type *type, const char *group,
                             size_t margin, bool *fits, struct error *err);
