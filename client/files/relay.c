/* Reads a value ahead of an upload; see relay.h. The connection's thread. */
#include "files/relay.h"

#include "lib/connection/hold.h"
#include "lib/transfer/stager.h"
#include "wire/util.h"

enum {
    /* More than the cores' caches, since the device is slow to write to lines that they hold. */
    HALF_BYTES = 32 << 20,
    LEAST_VALUE_BYTES = 4 * HALF_BYTES, /* A smaller one would not repay the buffer's mapping. */
};

static bool relay_has_buffer(struct relay *relay)
{
    if (!relay->has_asked_for_buffer) {
        const gpuc_options *options = conn_options(relay->conn);

        relay->has_asked_for_buffer = true;
        if (!(options->flags & GPUC_INLINE_ONLY) &&
            (relay->stager = conn_new_stager(relay->conn, HALF_BYTES)))
            gpuc_buffer_new(relay->conn, 2 * (uint64_t)HALF_BYTES, &relay->buffer);
    }
    return relay->buffer;
}

static char *place_of(const struct relay *relay, uint64_t offset_bytes)
{
    return (char *)relay->buffer->data + offset_bytes % relay->buffer->size_bytes;
}

static gpuc_request half_request(const struct relay *relay, const gpuc_value *value,
                                 uint64_t offset_bytes)
{
    uint64_t size_bytes = min_u64(HALF_BYTES, value->size_bytes - offset_bytes);

    return GPUC_REQUEST(GPUC_READ, .value = value, .offset_bytes = offset_bytes,
                        .io = gpuc_io_memory(place_of(relay, offset_bytes), size_bytes));
}

/* `err` is told of a failure. */
static gpuc_status await_read_ahead(struct relay *relay, struct error *err)
{
    gpuc_result *result;
    gpuc_status st = gpuc_next(relay->conn, GPUC_FOREVER, &result);

    relay->is_reading_ahead = false;
    if (st == GPUC_OK && result->status != GPUC_OK)
        st = error_set(err, result->status, "%s", result->message);
    gpuc_result_free(result);
    return st;
}

/* Have the half that starts here in the buffer, and the next on its way. */
static gpuc_status turn_to_half(struct relay *relay, const gpuc_value *value, uint64_t offset_bytes)
{
    gpuc_conn *conn = relay->conn;
    gpuc_request request = half_request(relay, value, offset_bytes);
    gpuc_status st = relay->is_reading_ahead ? await_read_ahead(relay, conn_error(conn))
                                             : gpuc_call(conn, &request, NULL);

    /* gpuc_next gives the oldest result, which must not be one of the program's own. */
    if (st != GPUC_OK || value->size_bytes - offset_bytes <= HALF_BYTES || conn_has_pending(conn))
        return st;
    request = half_request(relay, value, offset_bytes + HALF_BYTES);
    st = gpuc_submit(conn, &request);
    relay->is_reading_ahead = st == GPUC_OK;
    return st;
}

gpuc_status relay_read(struct relay *relay, const gpuc_value *value, uint64_t offset_bytes,
                       char *bytes, size_t size_bytes)
{
    if (value->size_bytes < LEAST_VALUE_BYTES || !relay_has_buffer(relay))
        return gpuc_read(relay->conn, value, offset_bytes, bytes, size_bytes);

    for (size_t done = 0, size; done < size_bytes; done += size) {
        uint64_t at = offset_bytes + done;
        gpuc_status st = at % HALF_BYTES ? GPUC_OK : turn_to_half(relay, value, at);
        if (st != GPUC_OK)
            return st;

        size = min_u64(size_bytes - done, HALF_BYTES - at % HALF_BYTES);
        gpuc_io half = gpuc_io_memory(place_of(relay, at), size);
        stager_copy(relay->stager, (struct copy){ .io = &half,
                                                  .from_io = true,
                                                  .caching.streams = true,
                                                  .bytes = bytes + done,
                                                  .size_bytes = size });
    }
    return GPUC_OK;
}

void relay_settle(struct relay *relay)
{
    struct error ignored;

    if (relay->is_reading_ahead)
        await_read_ahead(relay, &ignored);
}

void relay_deinit(struct relay *relay)
{
    gpuc_buffer_free(relay->buffer);
    stager_free(relay->stager, false);
}
