#include "server/lookahead.h"

#include <string.h>

#include "server/envelope.h"

enum {
    MAX_CANCEL_BYTES = 128,     /* Even in msgpack's widest encodings, a cancel is shorter. */
    MAX_SEARCH_BYTES = 8 << 10, /* More is likely to be elements, which a scan steps over. */
};

/* Whether the bytes hold the word. It goes by the last letter, since memmem is slower on so few. */
static bool bytes_mention_cancel(const char *bytes, size_t size)
{
    const char *end = bytes + size;
    size_t lead = strlen("cance");

    for (const char *at = bytes + min_u64(lead, size); (at = memchr(at, 'l', (size_t)(end - at)));
         at++)
        if (memcmp(at - lead, "cance", lead) == 0)
            return true;
    return false;
}

/* Scanning each message twice would slow a pipeline of small requests, so search for the word
 * first. */
static bool lookahead_must_scan(struct lookahead *ahead, const struct inbox *inbox)
{
    size_t end = inbox_size(inbox);

    if (ahead->searched_bytes == end)
        return false;

    size_t start = ahead->searched_bytes - min_u64(ahead->searched_bytes, strlen("cancel"));
    start = max_u64(start, ahead->seen_bytes);
    if (end - start > MAX_SEARCH_BYTES ||
        bytes_mention_cancel(inbox->bytes + inbox->start + start, end - start))
        return true;
    ahead->searched_bytes = end;
    return false;
}

static bool bytes_are_cancel(const char *bytes, size_t size, uint32_t *request_id)
{
    if (size > MAX_CANCEL_BYTES || !bytes_mention_cancel(bytes, size))
        return false;

    struct message *message = message_new(bytes, size);
    struct envelope envelope;
    struct error ignored;
    bool is_cancel = message && envelope_open(message, &envelope, &ignored) == GPUC_OK &&
                     envelope_is_cancel(&envelope, request_id);
    message_free(message);
    return is_cancel;
}

bool lookahead_find_cancel(struct lookahead *ahead, const struct inbox *inbox, uint32_t *request_id)
{
    struct error ignored; /* The client is told when the session reaches the message. */

    if (!lookahead_must_scan(ahead, inbox))
        return false;
    while (!ahead->stopped && ahead->seen_bytes < inbox_size(inbox) &&
           ahead->n_cancels < ARRAY_LEN(ahead->cancels)) {
        const char *bytes = inbox->bytes + inbox->start + ahead->seen_bytes;

        ahead->stopped = scan_resume(&ahead->scan, bytes, inbox_size(inbox) - ahead->seen_bytes,
                                     inbox->limits, &ignored) != GPUC_OK;
        if (!ahead->scan.complete)
            return false;

        size_t size = ahead->scan.size;
        ahead->scan = (struct scan){ 0 };
        ahead->seen_bytes += size;
        if (bytes_are_cancel(bytes, size, request_id)) {
            ahead->cancels[ahead->n_cancels++] =
                (struct noted_cancel){ *request_id, ahead->seen_bytes };
            return true;
        }
    }
    return false;
}

bool lookahead_note_taken(struct lookahead *ahead, size_t size_bytes, uint32_t id)
{
    bool is_cancelled = false;
    size_t n_kept = 0;

    ahead->searched_bytes -= min_u64(ahead->searched_bytes, size_bytes);
    if (!ahead->seen_bytes) {
        if (ahead->scan.size) /* It had begun on this very message. */
            ahead->scan = (struct scan){ 0 };
        return false;
    }

    ahead->seen_bytes -= size_bytes;
    for (size_t i = 0; i < ahead->n_cancels; i++) {
        struct noted_cancel cancel = ahead->cancels[i];

        cancel.end_bytes -= size_bytes;
        if (cancel.end_bytes) { /* Otherwise it is the message that was taken. */
            is_cancelled |= cancel.request_id == id;
            ahead->cancels[n_kept++] = cancel;
        }
    }
    ahead->n_cancels = n_kept;
    return is_cancelled;
}
