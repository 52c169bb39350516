/*
 * A connection's rings: two circular buffers in memory that the client and the daemon share, one
 * for requests and one for replies. They carry the same bytes as the socket would, with no system
 * call while both ends are awake. docs/protocol.md has the layout. One thread uses each end.
 *
 * Neither end trusts the other. Each keeps its own counts and only publishes copies of them, checks
 * every count that it reads, and copies bytes out of a ring before anything looks at them.
 *
 * As in io_uring, an end that is about to sleep sets a flag, and then looks once more. The other
 * end publishes a count, and then looks at the flag. All four steps are sequentially consistent, so
 * at least one of the two sees the other. Whoever finds a flag set clears it, and sends RING_BELL
 * on the socket.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    RING_BYTES = 128 << 10,
    RING_HEADER_BYTES = 4096,
    RINGS_BYTES = RING_HEADER_BYTES + 2 * RING_BYTES, /* The whole of the shared memory. */
    RING_BELL = 0xc1,                                 /* No msgpack message starts with this. */
};

/* Each word has a cache line to itself, so that polling one does not slow the writer of another. */
struct ring_words {
    _Alignas(64) _Atomic uint64_t written; /* Both count bytes from the beginning. */
    _Alignas(64) _Atomic uint64_t taken;
    _Alignas(64) _Atomic uint64_t reader_sleeps; /* It wants a bell when `written` grows. */
    _Alignas(64) _Atomic uint64_t writer_sleeps; /* It wants a bell when `taken` grows. */
};

struct ring_header {
    struct ring_words requests, replies;
    /* From the daemon: how many connections are busy, and how many of those have pinned memory. */
    _Alignas(64) _Atomic uint64_t n_busy;
    _Atomic uint64_t n_copying;
};

/* One end's view of one ring. */
struct ring {
    struct ring_words *words;
    char *bytes;
    uint64_t count; /* What this end has written to it, or taken from it. */
};

/* All zero is none. */
struct rings {
    struct ring_header *header;
    struct ring in, out;
    uint64_t out_taken; /* As last seen. It is read again only when the room seems too small. */
    bool owes_bell;     /* The other end is asleep, and must be woken. */
};

enum ring_end { RING_CLIENT, RING_DAEMON };

/* Map a descriptor of RINGS_BYTES, which stays the caller's. False, with errno, if that fails. */
bool rings_map(struct rings *rings, int fd, enum ring_end end);
void rings_unmap(struct rings *rings); /* Does nothing if there are none. */

/*
 * Each moves as many bytes as it can without waiting, and gives their number, or -1 if the other
 * end's count is impossible. Afterwards call rings_send_bell.
 */
ssize_t rings_read(struct rings *rings, char *to, size_t room);
ssize_t rings_write(struct rings *rings, const char *from, size_t size);

/* Send the bell on the socket, if one is owed. False if the other end has closed that. */
bool rings_send_bell(struct rings *rings, int fd);

/* What an end is waiting for. */
struct ring_wants {
    bool input, room;
};

/* Whether any of that is there. An impossible count says yes, for the next move to report it. */
bool rings_are_ready(const struct rings *rings, struct ring_wants wants);

/* Ask for a bell when any of that comes. False if it is there already, and none may come. */
bool rings_ask_for_bell(struct rings *rings, struct ring_wants wants);

/* Say that this end is awake, which spares the other a system call. */
void rings_decline_bell(struct rings *rings);
