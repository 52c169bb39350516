#include "files/packed/gzip.h"

#include <zlib.h>

#include "files/packed/limit.h"
#include "wire/util.h"

enum { PIECE_BYTES = 16 << 10, GZIP_WINDOW_BITS = 16 + MAX_WBITS, MEMORY_LEVEL = 8 };

bool gzip_starts(const struct input *in)
{
    return input_starts_with(in, "\x1f\x8b", 2);
}

/* A file may be several streams, end to end, as when `gzip` has appended to it. */
static gpuc_status unpack_streams(z_stream *stream, struct input *in, struct output *spool,
                                  struct error *err)
{
    uint64_t start = input_position(in), n_unpacked = 0;
    unsigned char piece[PIECE_BYTES];
    gpuc_status st = GPUC_OK;

    for (int result = Z_OK; st == GPUC_OK && (st = input_peek(in, PIECE_BYTES, err)) == GPUC_OK;) {
        if (result == Z_STREAM_END && !input_ahead(in))
            break;
        if (result == Z_STREAM_END)
            inflateReset(stream);
        stream->next_in = (Bytef *)in->buffer + in->start;
        stream->avail_in = (uInt)input_ahead(in);
        stream->next_out = piece;
        stream->avail_out = sizeof piece;
        result = inflate(stream, Z_NO_FLUSH);
        if (result == Z_MEM_ERROR)
            return error_no_memory(err);
        if (result != Z_OK && result != Z_STREAM_END)
            return error_set(err, GPUC_E_FORMAT, "the gzip data is damaged: %s",
                             stream->msg ? stream->msg : "it ends early");

        in->start = in->end - stream->avail_in;
        n_unpacked += sizeof piece - stream->avail_out;
        st = packed_check_size(input_position(in) - start, n_unpacked, err);
        if (st == GPUC_OK)
            st = output_write(spool, piece, sizeof piece - stream->avail_out, err);
    }
    return st;
}

gpuc_status gzip_unpack(struct input *in, struct error *err)
{
    z_stream stream = { 0 };
    struct output spool;

    if (inflateInit2(&stream, GZIP_WINDOW_BITS) != Z_OK)
        return error_no_memory(err);

    gpuc_status st = output_open_spool(&spool, err);
    if (st == GPUC_OK)
        st = unpack_streams(&stream, in, &spool, err);
    if (st == GPUC_OK)
        st = input_switch(in, &spool, err);
    output_close(&spool);
    inflateEnd(&stream);
    return st;
}

gpuc_status gzip_pack(struct output *spool, struct output *out, struct error *err)
{
    const struct input spooled = { .fd = spool->fd };
    unsigned char plain[PIECE_BYTES], packed[PIECE_BYTES];
    z_stream stream = { 0 };
    uint64_t done = 0;

    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory(err);

    gpuc_status st = output_flush(spool, err);
    for (int result = Z_OK; st == GPUC_OK && result != Z_STREAM_END;) {
        if (!stream.avail_in) {
            stream.next_in = plain;
            stream.avail_in = (uInt)min_u64(sizeof plain, spool->size_bytes - done);
            st = input_read_at(&spooled, done, plain, stream.avail_in, err);
            done += stream.avail_in;
        }
        if (st != GPUC_OK)
            break;
        stream.next_out = packed;
        stream.avail_out = sizeof packed;
        result = deflate(&stream, done == spool->size_bytes ? Z_FINISH : Z_NO_FLUSH);
        st = output_write(out, packed, sizeof packed - stream.avail_out, err);
    }
    deflateEnd(&stream);
    return st;
}
