/* Moves bytes between a gpuc_io and the library's memory. Any thread. */
#include "lib/transfer/io.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <unistd.h>

#include "wire/quiet.h"

gpuc_status io_check(const gpuc_io *io, struct error *err)
{
    switch (io->kind) {
    case GPUC_IO_NONE:
    case GPUC_IO_MEMORY:
        if (io->size_bytes && (io->kind == GPUC_IO_NONE || !io->context))
            return error_set(err, GPUC_E_INVALID, "the request's memory is NULL");
        return GPUC_OK;
    case GPUC_IO_FILE:
        if (io->offset_bytes > INT64_MAX || io->size_bytes > INT64_MAX - io->offset_bytes)
            return error_set(err, GPUC_E_RANGE, "the range of the file overflows");
        return GPUC_OK;
    case GPUC_IO_STREAM:
        return GPUC_OK;
    case GPUC_IO_CALLBACK:
    case GPUC_IO_PARALLEL:
        if (!io->callback)
            return error_set(err, GPUC_E_INVALID, "the request's callback is NULL");
        return GPUC_OK;
    }
    return error_set(err, GPUC_E_INVALID, "%d is not a kind of gpuc_io", (int)io->kind);
}

static gpuc_status copy_descriptor(const struct copy *copy, struct error *err)
{
    const gpuc_io *io = copy->io;
    const char *verb = copy->from_io ? "read" : "write";

    for (size_t done = 0; done < copy->size_bytes;) {
        char *bytes = copy->bytes + done;
        size_t size = copy->size_bytes - done;
        off_t at = (off_t)(io->offset_bytes + copy->offset_bytes + done);
        ssize_t n;

        if (io->kind == GPUC_IO_STREAM)
            n = copy->from_io ? read(io->fd, bytes, size) : write(io->fd, bytes, size);
        else
            n = copy->from_io ? pread(io->fd, bytes, size, at) : pwrite(io->fd, bytes, size, at);

        if (n > 0)
            done += (size_t)n;
        else if (n == 0)
            return error_set(err, GPUC_E_IO, "cannot %s %" PRIu64 " bytes: the file ends early",
                             verb, io->size_bytes);
        else if (errno == EAGAIN) /* The program's descriptor may be non-blocking. */
            poll(&(struct pollfd){ io->fd, copy->from_io ? POLLIN : POLLOUT }, 1, -1);
        else if (errno != EINTR)
            return error_set(err, GPUC_E_IO, "cannot %s the file: %m", verb);
    }
    return GPUC_OK;
}

gpuc_status copy_run(const struct copy *copy, struct error *err)
{
    const gpuc_io *io = copy->io;
    struct quiet quiet;
    gpuc_status st;

    if (!copy->size_bytes)
        return GPUC_OK;
    if (io->kind == GPUC_IO_MEMORY) {
        char *theirs = (char *)io->context + copy->offset_bytes;

        memory_copy(copy->from_io ? copy->bytes : theirs, copy->from_io ? theirs : copy->bytes,
                    copy->size_bytes, copy->caching);
        if (copy->caching.prefaults)
            memory_prefault(theirs, copy->size_bytes, (char *)io->context + io->size_bytes);
        return GPUC_OK;
    }
    if (io->kind == GPUC_IO_CALLBACK || io->kind == GPUC_IO_PARALLEL) {
        st = io->callback(io->context, copy->offset_bytes, copy->bytes, copy->size_bytes);
        if (st != GPUC_OK)
            error_set(err, st, "the request's callback failed with %s", status_name(st));
        return st;
    }
    if (copy->from_io)
        return copy_descriptor(copy, err);

    quiet_begin(&quiet);
    st = copy_descriptor(copy, err);
    quiet_end(&quiet, st != GPUC_OK);
    return st;
}
