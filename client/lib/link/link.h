/*
 * The link to a daemon, which outlasts any one socket: it dials, greets, and dials again after the
 * daemon has gone away. Runs on the thread that uses the connection.
 *
 * Two things can change under a link. When its socket closes, every lease ends, and the link's
 * epoch goes up. When a new socket leads to a new store, all earlier versions lose their meaning.
 */
#pragma once

#include <string.h>
#include <sys/queue.h>

#include "lib/link/channel.h"
#include "lib/link/lifeline.h"
#include "lib/link/poller.h"
#include "wire/dtype.h"

#define NS_PER_MS UINT64_C(1000000)

/* With socket activation, the first connection starts the daemon. */
enum { FIRST_GREETING_MS = 60000 };

/* UINT64_MAX, which stands for never, if the delay is GPUC_FOREVER or more. */
static inline uint64_t time_after_ms(uint64_t now_ns, uint64_t delay_ms)
{
    return delay_ms >= GPUC_FOREVER ? UINT64_MAX : now_ns + delay_ms * NS_PER_MS;
}

/* Names one store. It is empty until a daemon has answered. */
struct store_id {
    char text[64];
};

static inline bool store_id_equal(const struct store_id *a, const struct store_id *b)
{
    return strcmp(a->text, b->text) == 0;
}

/* What the daemon said in answer to `hello`. */
struct greeting {
    struct store_id store;
    char release[32];
    char backend[16];
    char uuid[64];
    uint64_t staging_bytes;
    dtype_set dtypes;
    bool has_cancel, has_writable_maps;
    bool has_lifetimes; /* And with them a vector's details, and `command` in `hello`. */
    bool has_rings;     /* Such a daemon also takes bound arrays by every road. */
};

struct link {
    gpuc_options options;       /* With the defaults filled in. */
    dtype_set programs_dtypes;  /* Those that the program can handle. */
    unsigned n_cpus;            /* Those that the process may run on. */
    bool polls;                 /* Whether a wait starts by spinning. */
    struct sockaddr_un address; /* As it was given. */
    struct sockaddr_un dialled; /* The same place, even after chdir. */
    unsigned n_refs;            /* One for the open connection, and one for each handout. */
    LIST_ENTRY(link) entry;
    bool forked; /* This process is a child of fork, and the state below is still the parent's. */

    struct channel channel;
    struct poller poller;
    struct lifeline_end lifeline;
    struct greeting greeting; /* From the last socket that was greeted. */
    uint64_t epoch;           /* The number of sockets that have closed. */
    bool greeted;             /* The present socket is ready for requests. */
    bool ever_reached;
    bool passes_no_fds;  /* The present socket has lost a descriptor, as a forwarded one does. */
    size_t n_releases;   /* Those that are not answered yet. */
    uint64_t retry_ns;   /* While the daemon is away: when to dial again. Otherwise 0. */
    uint64_t give_up_ns; /* While the daemon is away: when to stop dialling. Otherwise 0. */
};

/* Start from a zeroed link. Call link_deinit afterwards, even if this fails. */
gpuc_status link_init(struct link *link, const gpuc_options *given, struct error *err);
void link_deinit(struct link *link);

/* Open a socket and send `hello`, if it is time to try. It fails once waiting is of no more use. */
gpuc_status link_dial(struct link *link, uint64_t now_ns, struct error *err);

/* The time at which link_dial next has something to do. */
uint64_t link_dial_ns(const struct link *link);

/* Take the reply to `hello`. If the daemon has rings, this asks for them, and goes no further. */
gpuc_status link_greet(struct link *link, const struct reply *reply, struct error *err);

/* Take the reply to `rings`, or NULL. A refusal leaves the link on its socket. */
void link_finish_greeting(struct link *link, const struct reply *rings);

/* Whether so many clients are busy that they would take the daemon's CPUs, if they all polled. */
bool link_is_crowded(const struct link *link);

/* How many clients were copying through pinned memory, when the daemon last said. */
uint64_t link_n_copying(const struct link *link);

/* How many threads should copy now, given the other clients that are doing so. At least 1. */
unsigned link_copying_threads(const struct link *link);

/* Close the socket, which ends every lease. */
void link_hang_up(struct link *link);

/*
 * Queue the release of a lease, unless it is 0 or ended with an earlier socket. Without
 * `may_reuse`, a buffer keeps its contents and is never lent again.
 */
void link_release(struct link *link, uint64_t epoch, uint64_t lease, bool may_reuse);

/* How often this process has forked. Any thread. */
unsigned long fork_count(void);

/*
 * What results, buffers and mappings have in common: the program frees them when it likes, perhaps
 * after the socket, the store or the connection that they came from has gone.
 */
struct handout {
    struct link *link;
    uint64_t epoch;        /* Its leases hold only in this epoch. */
    struct store_id store; /* Its versions and allocation ids hold only in this store. */
    void (*free)(struct handout *handout);
    struct handout *next; /* Among those whose free has been put off. */
};

/* Take the link, the epoch and the store from `origin`, and a reference to the link. */
void handout_init(struct handout *handout, const struct handout *origin,
                  void (*free)(struct handout *handout));

/* Drop the reference, and free the object that holds `handout`. */
void handout_free(struct handout *handout);

static inline void handout_release(const struct handout *handout, uint64_t lease)
{
    link_release(handout->link, handout->epoch, lease, true);
}
