/* The link to a daemon: options, dialling, the greeting, leases and fork. See link.h. */
#include "lib/link/link.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include "wire/sized.h"
#include "wire/text.h"
#include "wire/type_codec.h"

enum {
    DEFAULT_RECONNECT_MS = 10000,
    RETRY_NS = 10 * 1000 * 1000,
    DEFAULT_MAX_THREADS = 12, /* So many staging threads fill a PCIe 5 link. */
    LEAST_CPUS_TO_POLL = 4,   /* With fewer, polling takes the processor that the daemon needs. */
    DAEMON_THREADS = 2,       /* Those of the daemon that poll. */
    KNOWN_FLAGS = GPUC_NO_RECONNECT | GPUC_NO_POLLING | GPUC_INLINE_ONLY,
};

/*
 * Every link of the process. A child that kept its parent's sockets would keep the parent's leases
 * alive after the parent's death, so a fork handler closes them all in the child.
 */
static struct {
    pthread_mutex_t lock; /* It is held across a fork. */
    bool has_handlers;
    unsigned long n_forks;
    LIST_HEAD(, link) links;
} process = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void before_fork(void)
{
    pthread_mutex_lock(&process.lock);
    process.n_forks++;
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&process.lock);
}

static void after_fork_in_child(void)
{
    struct link *link;

    LIST_FOREACH(link, &process.links, entry) {
        link->forked = true;
        channel_close_fds(&link->channel);
        poller_close(&link->poller);
        lifeline_end_close_fds(&link->lifeline);
    }
    pthread_mutex_unlock(&process.lock);
}

unsigned long fork_count(void)
{
    /* Taking the lock waits out a fork that has been counted but has not happened yet. */
    pthread_mutex_lock(&process.lock);
    unsigned long n_forks = process.n_forks;
    pthread_mutex_unlock(&process.lock);
    return n_forks;
}

static unsigned cpu_count(void)
{
    cpu_set_t cpus;

    /* The call fails where there are more processors than the set has bits. */
    return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? (unsigned)CPU_COUNT(&cpus) : CPU_SETSIZE;
}

gpuc_status link_init(struct link *link, const gpuc_options *given, struct error *err)
{
    gpuc_options *options = &link->options;
    unsigned n_cpus = cpu_count();
    gpuc_status st = sized_copy(options, sizeof *options, SIZE_THROUGH(gpuc_options, flags), given,
                                "gpuc_options", err);

    if (!options->timeout_ms)
        options->timeout_ms = GPUC_FOREVER;
    if (!options->reconnect_ms)
        options->reconnect_ms = DEFAULT_RECONNECT_MS;
    if (!options->staging_threads) /* Leave a quarter of the processors to the daemon. */
        options->staging_threads = (uint32_t)min_u64(n_cpus - n_cpus / 4, DEFAULT_MAX_THREADS);
    link->polls = n_cpus >= LEAST_CPUS_TO_POLL && !(options->flags & GPUC_NO_POLLING);
    link->n_cpus = n_cpus;
    link->n_refs = 1;
    channel_init(&link->channel);
    poller_init(&link->poller);
    lifeline_end_init(&link->lifeline);

    pthread_mutex_lock(&process.lock);
    LIST_INSERT_HEAD(&process.links, link, entry);
    if (process.has_handlers ||
        pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0)
        process.has_handlers = true;
    else
        st = error_no_memory(err);
    pthread_mutex_unlock(&process.lock);

    if (st != GPUC_OK)
        return st;
    if (options->flags & ~(uint32_t)KNOWN_FLAGS)
        return error_set(err, GPUC_E_UNSUPPORTED, "gpuc_options has an unknown flag");
    return socket_address(&link->address, options->socket_path, err);
}

void link_deinit(struct link *link)
{
    pthread_mutex_lock(&process.lock);
    LIST_REMOVE(link, entry);
    pthread_mutex_unlock(&process.lock);
}

/* A relative path stays so if the whole one is too long, or leads through a closed folder. */
static struct sockaddr_un address_from_root(const struct sockaddr_un *address)
{
    struct sockaddr_un whole = { AF_UNIX };
    char folder[sizeof whole.sun_path];

    bool is_found = address->sun_path[0] != '/' && getcwd(folder, sizeof folder) &&
                    snprintf(whole.sun_path, sizeof whole.sun_path, "%s/%s", folder,
                             address->sun_path) < (int)sizeof whole.sun_path &&
                    access(whole.sun_path, F_OK) == 0;
    return is_found ? whole : *address;
}

gpuc_status link_dial(struct link *link, uint64_t now_ns, struct error *err)
{
    const char *path = link->address.sun_path;

    if (!link->give_up_ns)
        link->give_up_ns =
            time_after_ms(now_ns, max_u64(link->options.reconnect_ms,
                                          link->ever_reached ? 0 : FIRST_GREETING_MS));
    if (link->channel.fd >= 0 || now_ns < link->retry_ns) {
        if (now_ns < link->give_up_ns)
            return GPUC_OK;
        return error_set(err, GPUC_E_DISCONNECTED, "no daemon answers at '%s'; see its log", path);
    }

    /* Nothing is tried while the program is outside the library, so that time does not count. */
    if (link->retry_ns && link->give_up_ns != UINT64_MAX)
        link->give_up_ns += now_ns - link->retry_ns;

    if (!link->ever_reached)
        link->dialled = address_from_root(&link->address);

    int cause = channel_open(&link->channel, &link->dialled);
    link->retry_ns = now_ns + RETRY_NS;
    if (!cause) {
        link->ever_reached = true;
        channel_begin(&link->channel, FOR_GREETING, METHOD_HELLO);
        return channel_end(&link->channel, err);
    }

    /* EAGAIN means a full backlog. An absent daemon is waited for only if it was there once. */
    bool is_away = cause == ENOENT || cause == ECONNREFUSED;
    bool awaits_return = link->ever_reached && !(link->options.flags & GPUC_NO_RECONNECT);
    if ((cause == EAGAIN || (is_away && awaits_return)) && now_ns < link->give_up_ns)
        return GPUC_OK;

    link->retry_ns = 0;
    errno = cause;
    if (cause == EACCES || cause == EPERM)
        return error_set(err, GPUC_E_DENIED, "cannot connect to '%s': %m; are you in its group?",
                         path);
    return error_set(err, GPUC_E_DISCONNECTED, "cannot connect to '%s': %m%s", path,
                     is_away ? "; is gpustaged running?" : "");
}

uint64_t link_dial_ns(const struct link *link)
{
    if (link->greeted)
        return UINT64_MAX;
    return link->channel.fd >= 0 ? link->give_up_ns : min_u64(link->retry_ns, link->give_up_ns);
}

static bool list_has(const msgpack_object *list, const char *text)
{
    for (uint32_t i = 0; object_is(list, MSGPACK_OBJECT_ARRAY) && i < list->via.array.size; i++)
        if (object_is_text(&list->via.array.ptr[i], text))
            return true;
    return false;
}

/* The start of this process's command line, without the program's folder. */
static void pack_command(struct pack *pack)
{
    char words[1024], shown[sizeof words];
    int fd = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, words, sizeof words - 1);

    if (fd >= 0)
        close(fd);
    words[size > 0 ? size : 0] = '\0';

    const char *command = basename(words);
    for (ssize_t i = 0; i < size - 1; i++)
        if (!words[i])
            words[i] = ' ';
    text_escape(shown, sizeof shown, command, strlen(command), TEXT_ONE_LINE);
    pack_str(pack, shown);
}

void link_finish_greeting(struct link *link, const struct reply *rings)
{
    if (rings)
        channel_take_rings(&link->channel, rings);
    link->greeted = true;
    link->give_up_ns = link->retry_ns = 0;
}

gpuc_status link_greet(struct link *link, const struct reply *reply, struct error *err)
{
    const msgpack_object *hello = reply->result;
    struct greeting greeting = { .staging_bytes = WIRE_STAGING_BYTES };
    uint64_t protocol;

    if (reply->error)
        return reply_status(reply, err);
    if (!object_u64(object_get(hello, "protocol"), &protocol) || protocol < WIRE_PROTOCOL ||
        !object_text(object_get(hello, "store"), greeting.store.text, sizeof greeting.store.text))
        return error_set(err, GPUC_E_PROTOCOL, "the peer does not speak protocol %d of gpustaged",
                         WIRE_PROTOCOL);
    object_text(object_get(hello, "version"), greeting.release, sizeof greeting.release);
    object_text(object_get(hello, "backend"), greeting.backend, sizeof greeting.backend);
    object_text(object_get(object_get(hello, "device"), "uuid"), greeting.uuid,
                sizeof greeting.uuid);
    object_u64(object_get(object_get(hello, "limits"), "ring_bytes"), &greeting.staging_bytes);
    greeting.dtypes = dtypes_unpack(object_get(hello, "dtypes"));
    greeting.has_cancel = list_has(object_get(hello, "features"), "cancel");
    greeting.has_lifetimes = list_has(object_get(hello, "features"), "lifeline");
    greeting.has_writable_maps = object_get(hello, "writable_maps") != NULL;
    greeting.has_rings = list_has(object_get(hello, "features"), "rings");

    /*
     * A daemon of 0.1.0 refuses `dtypes`, so the first `hello` cannot have them. No request waits
     * for the second, since the daemon answers in order.
     */
    dtype_set later = greeting.dtypes & link->programs_dtypes & ~DTYPES_ALWAYS_KNOWN;
    if (later || greeting.has_lifetimes) {
        struct pack_map params = channel_begin(&link->channel, FOR_DTYPES, METHOD_HELLO);

        dtypes_pack(pack_key(&params, "dtypes"), later);
        if (greeting.has_lifetimes)
            pack_command(pack_key(&params, "command"));
        if (channel_end(&link->channel, err) != GPUC_OK)
            return err->code;
    }

    link->greeting = greeting;
    if (!greeting.has_rings || (link->options.flags & GPUC_INLINE_ONLY)) {
        link_finish_greeting(link, NULL);
        return GPUC_OK;
    }
    link->give_up_ns = time_after_ms(clock_now_ns(), link->options.reconnect_ms);
    channel_begin(&link->channel, FOR_RINGS, METHOD_RINGS);
    return channel_end(&link->channel, err);
}

bool link_is_crowded(const struct link *link)
{
    struct ring_header *header = link->channel.rings.header;

    return header && header->n_busy + DAEMON_THREADS > link->n_cpus;
}

uint64_t link_n_copying(const struct link *link)
{
    struct ring_header *header = link->channel.rings.header;

    return header ? header->n_copying : 0;
}

unsigned link_copying_threads(const struct link *link)
{
    uint64_t n_copying = link_n_copying(link);

    if (n_copying <= 1)
        return link->options.staging_threads;
    return (unsigned)min_u64(link->options.staging_threads,
                             max_u64(link->n_cpus * 3 / 4 / n_copying, 1));
}

void link_hang_up(struct link *link)
{
    poller_watch(&link->poller, -1, 0);
    channel_close(&link->channel);
    /* A peer that accepts and then closes gets the time for reconnecting, not that for starting. */
    link->give_up_ns =
        min_u64(link->give_up_ns, time_after_ms(clock_now_ns(), link->options.reconnect_ms));
    link->epoch++;
    link->n_releases = 0;
    link->lifeline.state = LIFELINE_UNNAMED;
    link->greeted = link->passes_no_fds = false;
}

void link_release(struct link *link, uint64_t epoch, uint64_t lease, bool may_reuse)
{
    struct error ignored; /* If memory runs out, the lease lasts until the socket closes. */

    if (!lease || epoch != link->epoch || link->forked)
        return;

    struct pack_map params = channel_begin(&link->channel, FOR_RELEASE, METHOD_RELEASE);
    pack_u64(pack_key(&params, "lease"), lease);
    if (!may_reuse)
        pack_bool(pack_key(&params, "reuse"), false);
    link->n_releases += channel_end(&link->channel, &ignored) == GPUC_OK;
}

void handout_init(struct handout *handout, const struct handout *origin,
                  void (*free)(struct handout *handout))
{
    *handout = (struct handout){ origin->link, origin->epoch, origin->store, free };
    handout->link->n_refs++;
}

void handout_free(struct handout *handout)
{
    handout->link->n_refs--;
    handout->free(handout);
}
