/* A connection's rings; see ring.h. One thread uses each end. */
#include "wire/ring.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "wire/socket.h"
#include "wire/util.h"

_Static_assert(sizeof(struct ring_header) <= RING_HEADER_BYTES, "the header has one page");

bool rings_map(struct rings *rings, int fd, enum ring_end end)
{
    struct ring_header *header = mmap(NULL, RINGS_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (header == MAP_FAILED)
        return false;

    struct ring requests = { &header->requests, (char *)header + RING_HEADER_BYTES };
    struct ring replies = { &header->replies, requests.bytes + RING_BYTES };
    *rings = end == RING_DAEMON ? (struct rings){ header, .in = requests, .out = replies }
                                : (struct rings){ header, .in = replies, .out = requests };
    return true;
}

void rings_unmap(struct rings *rings)
{
    if (rings->header)
        munmap(rings->header, RINGS_BYTES);
    *rings = (struct rings){ 0 };
}

/* Clear a flag, and say whether it was set. Reading it first leaves its cache line shared. */
static bool flag_take(_Atomic uint64_t *flag)
{
    return *flag && atomic_exchange(flag, 0);
}

ssize_t rings_read(struct rings *rings, char *to, size_t room)
{
    struct ring *in = &rings->in;
    uint64_t waiting = in->words->written - in->count;

    if (waiting > RING_BYTES)
        return -1;

    size_t size = min_u64(waiting, room);
    if (!size)
        return 0;

    size_t start = in->count % RING_BYTES, first = min_u64(size, RING_BYTES - start);
    memcpy(to, in->bytes + start, first);
    memcpy(to + first, in->bytes, size - first);
    in->words->taken = in->count += size;
    rings->owes_bell |= flag_take(&in->words->writer_sleeps);
    return (ssize_t)size;
}

ssize_t rings_write(struct rings *rings, const char *from, size_t size)
{
    struct ring *out = &rings->out;

    if (size > RING_BYTES - (out->count - rings->out_taken)) {
        uint64_t taken = out->words->taken;

        if (out->count - taken > RING_BYTES)
            return -1;
        rings->out_taken = taken;
        size = min_u64(size, RING_BYTES - (out->count - taken));
    }
    if (!size)
        return 0;

    size_t start = out->count % RING_BYTES, first = min_u64(size, RING_BYTES - start);
    memcpy(out->bytes + start, from, first);
    memcpy(out->bytes, from + first, size - first);
    out->words->written = out->count += size;
    rings->owes_bell |= flag_take(&out->words->reader_sleeps);
    return (ssize_t)size;
}

bool rings_send_bell(struct rings *rings, int fd)
{
    unsigned char bell = RING_BELL;

    if (!rings->owes_bell)
        return true;
    rings->owes_bell = false;
    /* A full socket holds bells that have not been read, and those wake the reader just as well. */
    return socket_send(fd, &(struct iovec){ &bell, 1 }, 1, -1) == 1 || errno == EAGAIN;
}

bool rings_are_ready(const struct rings *rings, struct ring_wants wants)
{
    return (wants.input && rings->in.words->written != rings->in.count) ||
           (wants.room && rings->out.count - rings->out.words->taken != RING_BYTES);
}

bool rings_ask_for_bell(struct rings *rings, struct ring_wants wants)
{
    if (wants.input)
        rings->in.words->reader_sleeps = 1;
    if (wants.room)
        rings->out.words->writer_sleeps = 1;
    return !rings_are_ready(rings, wants);
}

void rings_decline_bell(struct rings *rings)
{
    flag_take(&rings->in.words->reader_sleeps);
    flag_take(&rings->out.words->writer_sleeps);
}
