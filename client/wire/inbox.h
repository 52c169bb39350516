/* Turns the bytes read from a socket into messages. Zero it, and set the limits. */
#pragma once

#include "wire/message.h"
#include "wire/scan.h"

struct inbox {
    struct scan_limits limits;
    char *bytes;
    size_t start; /* Of the next message. */
    size_t end;
    size_t capacity;
    struct scan scan;
};

/* Drops the bytes and keeps the limits, so the inbox can serve another connection. */
void inbox_deinit(struct inbox *inbox);

/* Where to read to; add what was read to `end`. NULL if memory runs out. */
char *inbox_space(struct inbox *inbox, size_t *size);

/* The next message, or NULL until all of it has arrived. After a failure the stream is unusable. */
gpuc_status inbox_take(struct inbox *inbox, struct message **message, struct error *err);

static inline size_t inbox_size(const struct inbox *inbox)
{
    return inbox->end - inbox->start;
}
