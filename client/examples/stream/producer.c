/*
 * Appends blocks of samples to the vector `stream`, which keeps the latest of them. It fills one
 * buffer while the other goes up.
 */
#include "example.h"

enum { BLOCK_SAMPLES = 100000, PERIOD = 1009 }; /* As in consumer.py. */
enum { WINDOW_SAMPLES = 10 * BLOCK_SAMPLES };

/* Wait for the oldest append, which frees its buffer. Gives the number of samples so far. */
static uint64_t append_finish(gpuc_conn *conn)
{
    gpuc_result *result;

    must(conn, gpuc_next(conn, GPUC_FOREVER, &result));
    if (result->status != GPUC_OK)
        die(result->message);

    uint64_t n_samples = result->info->first_row + result->info->type.shape[0];
    gpuc_result_free(result);
    return n_samples;
}

int main(int argc, char **argv)
{
    uint64_t n_blocks = must_count(argc, argv, "usage: example_stream BLOCKS");
    const gpuc_type block = GPUC_TYPE(GPUC_F32, BLOCK_SAMPLES);
    gpuc_conn *conn = must_connect();
    gpuc_buffer *buffers[2];

    for (int i = 0; i < 2; i++)
        must(conn, gpuc_buffer_new(conn, gpuc_type_bytes(&block), &buffers[i]));

    for (uint64_t n = 0; n < n_blocks; n++) {
        float *samples = buffers[n % 2]->data;

        for (uint64_t i = 0; i < BLOCK_SAMPLES; i++)
            samples[i] = (float)((n * BLOCK_SAMPLES + i) % PERIOD);
        must(conn, gpuc_submit(
                       conn, &GPUC_REQUEST(n ? GPUC_APPEND : GPUC_PUT, .name = "stream",
                                           .type = &block, .keep = n ? WINDOW_SAMPLES : 0,
                                           .io = gpuc_io_memory(samples, buffers[0]->size_bytes))));
        if (n)
            append_finish(conn);
    }
    if (append_finish(conn) != n_blocks * BLOCK_SAMPLES)
        die("the stream has the wrong length; is there a second producer?");

    gpuc_buffer_free(buffers[0]);
    gpuc_buffer_free(buffers[1]);
    gpuc_close(conn);
    return 0;
}
