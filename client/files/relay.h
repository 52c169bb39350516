/*
 * Gives a value's bytes, in order, to an upload on another connection. The connection's thread.
 *
 * A large value comes down into the two halves of a pinned buffer in turn. The device fills one
 * half while threads copy out of the other.
 */
#pragma once

#include <stdbool.h>

#include "gpuclient.h"

/* Zero it, and set `conn`, which must be held for as long as it is used. */
struct relay {
    gpuc_conn *conn;
    bool has_asked_for_buffer;
    gpuc_buffer *buffer; /* Without one, each read goes straight to its caller. */
    struct stager *stager;
    bool is_reading_ahead;
};

/* As gpuc_read. A value must be read in order from its start to its end, unless no read follows. */
gpuc_status relay_read(struct relay *relay, const gpuc_value *value, uint64_t offset_bytes,
                       char *bytes, size_t size_bytes);

/* Wait for the read that it has under way, if any. The value must last until then. */
void relay_settle(struct relay *relay);

void relay_deinit(struct relay *relay);
