#include "files/packed/zip.h"

#include <minizip/unzip.h>
#include <minizip/zip.h>
#include <string.h>

#include "files/packed/limit.h"
#include "wire/util.h"

enum { PIECE_BYTES = 16 << 10, UTF8_NAME_FLAG = 1 << 11, ENCRYPTED_FLAG = 1 };

/* The calls through which minizip reaches the file */

static void *stream_open(void *stream, const void *name, int mode)
{
    (void)name, (void)mode;
    return stream;
}

static uLong stream_read(void *context, void *same, void *bytes, uLong size)
{
    struct zip_stream *stream = context;

    (void)same;
    size = min_u64(size, stream->size_bytes - min_u64(stream->position, stream->size_bytes));
    if (input_read_at(&(struct input){ .fd = stream->fd }, stream->position, bytes, size,
                      &stream->failure))
        return 0;
    stream->position += size;
    return size;
}

/* Most of it goes at the end, through the buffer. Then minizip goes back to fill in a checksum. */
static uLong stream_write(void *context, void *same, const void *bytes, uLong size)
{
    struct zip_stream *stream = context;
    struct error *err = &stream->failure;

    (void)same;
    if (err->code || (stream->position == stream->size_bytes
                          ? output_write(stream->out, bytes, size, err)
                          : output_flush(stream->out, err) ||
                                output_write_at(stream->out, stream->position, bytes, size, err)))
        return 0;
    stream->position += size;
    stream->size_bytes = max_u64(stream->size_bytes, stream->position);
    return size;
}

static ZPOS64_T stream_tell(void *stream, void *same)
{
    (void)same;
    return ((struct zip_stream *)stream)->position;
}

static long stream_seek(void *context, void *same, ZPOS64_T offset, int origin)
{
    struct zip_stream *stream = context;

    (void)same;
    if (origin != ZLIB_FILEFUNC_SEEK_SET)
        offset += origin == ZLIB_FILEFUNC_SEEK_END ? stream->size_bytes : stream->position;
    stream->position = offset;
    return 0;
}

static int stream_has_failed(void *stream, void *same)
{
    (void)same;
    return ((struct zip_stream *)stream)->failure.code != GPUC_OK;
}

static zlib_filefunc64_def calls_for(struct zip_stream *stream)
{
    return (zlib_filefunc64_def){ stream_open, stream_read,       stream_write,      stream_tell,
                                  stream_seek, stream_has_failed, stream_has_failed, stream };
}

/* Reading */

static gpuc_status read_failed(const struct zip_reader *reader, int result, struct error *err)
{
    if (reader->stream.failure.code)
        return (*err = reader->stream.failure).code;
    if (result == Z_MEM_ERROR || result == UNZ_INTERNALERROR)
        return error_no_memory(err);
    return error_set(err, GPUC_E_FORMAT, "the zip file is damaged, or has been cut short%s",
                     result == UNZ_CRCERROR ? ": a checksum is wrong" : "");
}

/* A safetensors file could start with the first four, but has a zero after them. */
bool zip_starts(const struct input *in)
{
    return input_starts_with(in, "PK\5\6", 4) ||
           (input_starts_with(in, "PK\3\4", 4) && !input_starts_with(in, "PK\3\4\0", 5));
}

gpuc_status zip_reader_open(struct zip_reader *reader, struct input *in, struct error *err)
{
    zlib_filefunc64_def calls = calls_for(&reader->stream);
    unz_global_info64 whole;

    *reader = (struct zip_reader){ 0 };
    gpuc_status st = input_make_regular(in, UINT64_MAX, err);
    if (st != GPUC_OK)
        return st;

    reader->stream = (struct zip_stream){ in->fd, .size_bytes = in->size_bytes };
    if (input_starts_with(in, "PK\5\6", 4)) /* It has no members, which minizip takes for damage. */
        return GPUC_OK;
    reader->zip = unzOpen2_64("", &calls);
    if (!reader->zip || unzGetGlobalInfo64(reader->zip, &whole) != UNZ_OK)
        return read_failed(reader, UNZ_BADZIPFILE, err);
    reader->n_left = whole.number_entry;
    return GPUC_OK;
}

void zip_reader_close(struct zip_reader *reader)
{
    if (reader->zip)
        unzClose(reader->zip);
    reader->zip = NULL;
}

gpuc_status zip_reader_next(struct zip_reader *reader, bool *found, struct error *err)
{
    for (*found = false; !*found && reader->n_left; reader->n_left--) {
        int result = reader->has_begun ? unzGoToNextFile(reader->zip) : UNZ_OK;
        unz_file_info64 member;

        reader->has_begun = true;
        if (result == UNZ_OK)
            result = unzGetCurrentFileInfo64(reader->zip, &member, reader->name,
                                             sizeof reader->name - 1, NULL, 0, NULL, 0);
        if (result != UNZ_OK)
            return read_failed(reader, result, err);
        if (member.size_filename != strlen(reader->name) || !member.size_filename)
            return error_set(err, GPUC_E_FORMAT, "a name in the zip file is empty, or too long");

        /* Leave out folders, and what the Finder adds. */
        *found = reader->name[member.size_filename - 1] != '/' &&
                 strncmp(reader->name, "__MACOSX/", 9) != 0;
    }
    if (!*found && reader->has_begun && unzGoToNextFile(reader->zip) == UNZ_OK)
        return error_set(err, GPUC_E_FORMAT, "the zip file has more members than it declares");
    return GPUC_OK;
}

/* minizip gives no more than the size that the zip declares, so that is what the limit checks. */
gpuc_status zip_reader_unpack(struct zip_reader *reader, struct output *spool, struct error *err)
{
    char piece[PIECE_BYTES];
    unz_file_info64 member;
    int result = unzGetCurrentFileInfo64(reader->zip, &member, NULL, 0, NULL, 0, NULL, 0);

    if (result != UNZ_OK)
        return read_failed(reader, result, err);
    if (member.flag & ENCRYPTED_FLAG ||
        (member.compression_method && member.compression_method != Z_DEFLATED))
        return error_set(err, GPUC_E_UNSUPPORTED, "it is encrypted, or not compressed by deflate");

    reader->n_unpacked_bytes += min_u64(member.uncompressed_size, INT64_MAX);
    gpuc_status st = packed_check_size(reader->stream.size_bytes, reader->n_unpacked_bytes, err);
    if (st != GPUC_OK)
        return st;
    if ((result = unzOpenCurrentFile(reader->zip)) != UNZ_OK)
        return read_failed(reader, result, err);

    uint64_t left = member.uncompressed_size;
    for (; st == GPUC_OK && left; left -= (uint64_t)result) {
        result = unzReadCurrentFile(reader->zip, piece, (unsigned)min_u64(sizeof piece, left));
        if (result <= 0)
            return read_failed(reader, result, err);
        st = output_write(spool, piece, (size_t)result, err);
    }
    if (st == GPUC_OK && (result = unzCloseCurrentFile(reader->zip)) != UNZ_OK)
        return read_failed(reader, result, err);
    return st == GPUC_OK ? output_flush(spool, err) : st;
}

gpuc_status zip_unpack_only_member(struct zip_reader *reader, struct input *in, struct error *err)
{
    struct output spool = { .fd = -1 };
    char name[sizeof reader->name] = "";
    bool found = false, has_more = false;

    gpuc_status st = zip_reader_open(reader, in, err);
    if (st == GPUC_OK)
        st = zip_reader_next(reader, &found, err);
    if (st == GPUC_OK && found && (st = output_open_spool(&spool, err)) == GPUC_OK) {
        memcpy(name, reader->name, sizeof name);
        st = zip_reader_unpack(reader, &spool, err);
    }
    if (st == GPUC_OK)
        st = zip_reader_next(reader, &has_more, err);
    if (st == GPUC_OK && (!found || has_more))
        st = error_set(
            err, GPUC_E_UNSUPPORTED, "it is a zip of %s",
            found ? "several files; load takes an .npz, and any other must be unpacked first"
                  : "no files");
    memcpy(reader->name, name, sizeof name);
    zip_reader_close(reader);
    if (st == GPUC_OK)
        st = input_switch(in, &spool, err);
    output_close(&spool);
    return st;
}

/* Writing */

static gpuc_status write_result(struct zip_writer *writer, int result, struct error *err)
{
    if (writer->stream.failure.code)
        return (*err = writer->stream.failure).code;
    return result == ZIP_OK ? GPUC_OK : error_no_memory(err);
}

gpuc_status zip_writer_open(struct zip_writer *writer, struct output *target, struct error *err)
{
    zlib_filefunc64_def calls = calls_for(&writer->stream);

    *writer = (struct zip_writer){ .stream.out = target, .target = target, .spool.fd = -1 };
    if (!target->positioned) {
        gpuc_status st = output_open_spool(writer->stream.out = &writer->spool, err);
        if (st != GPUC_OK)
            return st;
    }
    writer->zip = zipOpen2_64("", APPEND_STATUS_CREATE, NULL, &calls);
    return write_result(writer, writer->zip ? ZIP_OK : ZIP_INTERNALERROR, err);
}

/*
 * It has the earliest date that a zip can have, as NumPy's does, so equal arrays give equal files.
 */
gpuc_status zip_writer_add(struct zip_writer *writer, const char *name, struct error *err)
{
    const zip_fileinfo dated = { .tmz_date = { .tm_mday = 1, .tm_year = 1980 } };

    return write_result(writer,
                        zipOpenNewFileInZip4_64(writer->zip, name, &dated, NULL, 0, NULL, 0, NULL,
                                                0, 0, 0, 0, 0, 0, NULL, 0, 0, UTF8_NAME_FLAG, 1),
                        err);
}

gpuc_status zip_write(void *context, uint64_t offset_bytes, void *bytes, size_t size_bytes)
{
    struct zip_writer *writer = context;

    (void)offset_bytes;
    zipWriteInFileInZip(writer->zip, bytes, (unsigned)size_bytes);
    return writer->stream.failure.code;
}

gpuc_status zip_writer_finish(struct zip_writer *writer, struct error *err)
{
    gpuc_status st = write_result(writer, zipClose(writer->zip, NULL), err);
    const struct input spooled = { .fd = writer->spool.fd };
    char piece[PIECE_BYTES];

    writer->zip = NULL;
    if (st != GPUC_OK || writer->stream.out == writer->target)
        return st;

    st = output_flush(&writer->spool, err);
    for (uint64_t at = 0, size; st == GPUC_OK && at < writer->spool.size_bytes; at += size) {
        size = min_u64(sizeof piece, writer->spool.size_bytes - at);
        if ((st = input_read_at(&spooled, at, piece, size, err)) == GPUC_OK)
            st = output_write(writer->target, piece, size, err);
    }
    return st;
}

void zip_writer_close(struct zip_writer *writer)
{
    if (writer->zip)
        zipClose(writer->zip, NULL);
    output_close(&writer->spool);
}
