/* Buffered reading, and the copying of a pipe or of UTF-16 into a spool. The caller's thread. */
#include "files/io/input.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Most files are only read for their header, so the first look is short. */
enum { LEAST_READ_BYTES = 4096 };

static gpuc_status read_failed(struct error *err)
{
    return error_set(err, GPUC_E_IO, "cannot read: %s", strerror(errno));
}

static gpuc_status ended_early(struct error *err)
{
    return error_set(err, GPUC_E_FORMAT, "the file ends early; it may have been cut short");
}

gpuc_status input_open(struct input *in, const char *path, int fd, struct error *err)
{
    struct stat info;

    *in = (struct input){ .fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY) : fd };
    in->owns_fd = path && in->fd >= 0;
    if ((path && in->fd < 0) || fstat(in->fd, &info) != 0)
        return error_set(err, GPUC_E_IO, "cannot open: %s", strerror(errno));

    /* Files in /proc report a size of 0, so an empty file is read as a pipe would be. */
    in->regular = S_ISREG(info.st_mode) && info.st_size > 0;
    if (in->regular) {
        in->size_bytes = (uint64_t)info.st_size;
        in->offset_bytes = (uint64_t)lseek(in->fd, 0, SEEK_CUR);
    }
    in->buffer = malloc(INPUT_BUFFER_BYTES);
    return in->buffer ? GPUC_OK : error_no_memory(err);
}

void input_close(struct input *in)
{
    if (in->owns_fd)
        close(in->fd);
    free(in->buffer);
    *in = (struct input){ .fd = -1 };
}

/* Like read(2), but it waits on a descriptor that is not blocking, and retries after a signal. */
static ssize_t read_some(struct input *in, void *bytes, size_t size)
{
    ssize_t n;

    while ((n = read(in->fd, bytes, size)) < 0 && (errno == EINTR || errno == EAGAIN))
        poll(&(struct pollfd){ .fd = in->fd, .events = POLLIN }, 1, -1);
    in->at_end = n == 0;
    in->offset_bytes += n > 0 ? (uint64_t)n : 0;
    return n;
}

gpuc_status input_peek(struct input *in, size_t size, struct error *err)
{
    if (input_ahead(in) >= size || in->at_end)
        return GPUC_OK;

    memmove(in->buffer, input_bytes(in), input_ahead(in));
    in->end -= in->start;
    in->start = 0;
    while (in->end < size && !in->at_end) {
        ssize_t n = read_some(in, in->buffer + in->end, max_u64(size, LEAST_READ_BYTES) - in->end);
        if (n < 0)
            return read_failed(err);
        in->end += (size_t)n;
    }
    return GPUC_OK;
}

bool input_starts_with(const struct input *in, const char *magic, size_t size)
{
    return input_ahead(in) >= size && memcmp(input_bytes(in), magic, size) == 0;
}

gpuc_status input_read(struct input *in, void *bytes, size_t size, struct error *err)
{
    size_t done = min_u64(size, input_ahead(in));

    memcpy(bytes, input_bytes(in), done);
    in->start += done;
    while (done < size) {
        ssize_t n = in->at_end ? 0 : read_some(in, (char *)bytes + done, size - done);
        if (n <= 0)
            return n ? read_failed(err) : ended_early(err);
        done += (size_t)n;
    }
    return GPUC_OK;
}

gpuc_status input_read_at(const struct input *in, uint64_t offset_bytes, void *bytes, size_t size,
                          struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = TEMP_FAILURE_RETRY(
            pread(in->fd, (char *)bytes + done, size - done, (off_t)(offset_bytes + done)));
        if (n <= 0)
            return n ? read_failed(err) : ended_early(err);
        done += (size_t)n;
    }
    return GPUC_OK;
}

gpuc_status input_switch(struct input *in, struct output *spool, struct error *err)
{
    gpuc_status st = output_flush(spool, err);
    if (st != GPUC_OK)
        return st;

    if (in->owns_fd)
        close(in->fd);
    /* A spool is written only with pwrite, so its offset is still 0. */
    *in = (struct input){ .fd = spool->fd,
                          .owns_fd = true,
                          .regular = true,
                          .size_bytes = spool->size_bytes,
                          .buffer = in->buffer };
    spool->owns_fd = false;
    return GPUC_OK;
}

/* Switch to a copy of what is left, passed through `decoder` unless that is NULL. */
static gpuc_status spool_rest(struct input *in, iconv_t decoder, uint64_t most_bytes,
                              struct error *err)
{
    uint64_t start = input_position(in);
    struct output spool;
    gpuc_status st = output_open_spool(&spool, err);

    while (st == GPUC_OK && input_position(in) - start <= most_bytes &&
           (st = input_peek(in, 1 << 16, err)) == GPUC_OK && input_ahead(in)) {
        char decoded[16384], *from = in->buffer + in->start, *to = decoded;
        size_t left = input_ahead(in), room = sizeof decoded;

        if (!decoder) {
            st = output_write(&spool, from, left, err);
            in->start = in->end;
            continue;
        }
        /* iconv also stops at a cut character or a full buffer, so only no progress is an error. */
        iconv(decoder, &from, &left, &to, &room);
        st = left == input_ahead(in)
                 ? error_set(err, GPUC_E_FORMAT, "the text does not fit its byte order mark")
                 : output_write(&spool, decoded, (size_t)(to - decoded), err);
        in->start = in->end - left;
    }
    if (st == GPUC_OK)
        st = input_switch(in, &spool, err);
    output_close(&spool);
    return st;
}

gpuc_status input_make_regular(struct input *in, uint64_t most_bytes, struct error *err)
{
    return in->regular ? GPUC_OK : spool_rest(in, NULL, most_bytes, err);
}

gpuc_status input_make_utf8(struct input *in, struct error *err)
{
    static const struct {
        const char *mark;
        size_t size;
        const char *encoding;
    } marks[] = {
        { "\xef\xbb\xbf", 3, NULL },       { "\xff\xfe\0\0", 4, "UTF-32LE" },
        { "\0\0\xfe\xff", 4, "UTF-32BE" }, { "\xff\xfe", 2, "UTF-16LE" },
        { "\xfe\xff", 2, "UTF-16BE" },
    };
    gpuc_status st = input_peek(in, 4, err);
    size_t i = 0;

    while (i < ARRAY_LEN(marks) && !input_starts_with(in, marks[i].mark, marks[i].size))
        i++;
    if (st != GPUC_OK || i == ARRAY_LEN(marks))
        return st;
    in->start += marks[i].size;
    if (!marks[i].encoding)
        return GPUC_OK;

    iconv_t decoder = iconv_open("UTF-8", marks[i].encoding);
    if ((intptr_t)decoder == -1)
        return error_set(err, GPUC_E_IO, "cannot decode %s: %s", marks[i].encoding,
                         strerror(errno));
    st = spool_rest(in, decoder, UINT64_MAX, err);
    iconv_close(decoder);
    return st;
}
