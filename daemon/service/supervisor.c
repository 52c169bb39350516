#include "service/supervisor.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "service/fd_store.h"
#include "service/keeper.h"
#include "service/listener.h"
#include "wire/text.h"

/* A ping is dropped when the supervisor's queue is full, so there are several to a period. */
enum { PINGS_PER_PERIOD = 8 };

struct stored_fd {
    const char *name;
    int fd; /* -1 once it has been taken. */
};

struct supervisor {
    struct listener listener;
    int notify_fd; /* -1 with no supervisor. */
    size_t budget;
    uint64_t ping_interval_ms;
    char last_exit[128];

    struct stored_fd *stored; /* What an earlier daemon left, in order of name. */
    size_t n_stored;
    char *names; /* What `stored` points into. */
};

/* Returns 0 unless the variable holds a number. */
static uint64_t getenv_number(const char *variable)
{
    const char *text = getenv(variable);
    char *end;

    if (!text)
        return 0;
    uint64_t number = strtoull(text, &end, 10);
    return *end ? 0 : number;
}

static void process_prepare(void)
{
    struct rlimit open_files;

    if (getrlimit(RLIMIT_NOFILE, &open_files) == 0) {
        open_files.rlim_cur = open_files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &open_files);
    }
    signal(SIGPIPE, SIG_IGN); /* Whoever reads the log may go away. */
    signal(SIGXFSZ, SIG_IGN); /* Past `ulimit -f`, growing a file or a memfd then gives EFBIG. */

    /* Fill descriptors 0 to 2 if they are closed, or the log could be written into a vector. */
    int fd;
    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    if (fd >= 0)
        close(fd);
}

static int stored_fd_compare(const void *a, const void *b)
{
    return strcmp(((const struct stored_fd *)a)->name, ((const struct stored_fd *)b)->name);
}

/* Divide the passed descriptors into the listener, the keeper's socket, and the stored ones. */
static gpuc_status supervisor_inherit(struct supervisor *supervisor, struct error *err)
{
    uint64_t count = getenv_number("LISTEN_FDS");
    const char *names = getenv("LISTEN_FDNAMES");

    if (getenv_number("LISTEN_PID") != (uint64_t)getpid() || count == 0 || count > INT_MAX / 2)
        return GPUC_OK;
    supervisor->stored = calloc(count, sizeof *supervisor->stored);
    supervisor->names = strdup(names ? names : "");
    if (!supervisor->stored || !supervisor->names)
        return error_no_memory(err);

    char *rest = supervisor->names;
    for (int fd = FD_STORE_FIRST_FD; fd < FD_STORE_FIRST_FD + (int)count; fd++) {
        const char *name = rest ? strsep(&rest, ":") : "";

        if (fcntl(fd, F_SETFD, FD_CLOEXEC) < 0)
            return error_set(err, GPUC_E_INVALID,
                             "LISTEN_FDS counts descriptor %d, but it is closed", fd);
        if (strcmp(name, KEEPER_NOTIFY_NAME) == 0)
            supervisor->notify_fd = fd;
        else if (supervisor->listener.fd >= 0 || !listener_adopt(&supervisor->listener, fd))
            supervisor->stored[supervisor->n_stored++] = (struct stored_fd){ name, fd };
    }
    qsort(supervisor->stored, supervisor->n_stored, sizeof *supervisor->stored, stored_fd_compare);
    return GPUC_OK;
}

/* Connect to systemd, if that is the supervisor. */
static gpuc_status supervisor_connect(struct supervisor *supervisor, struct error *err)
{
    const char *path = getenv("NOTIFY_SOCKET");
    struct sockaddr_un address;

    if (supervisor->notify_fd >= 0 || !path || !*path)
        return GPUC_OK;

    gpuc_status st = socket_address(&address, path, err);
    if (st != GPUC_OK)
        return st;
    if (*path == '@') /* An abstract address. Its length is part of it, so `size` is exact. */
        address.sun_path[0] = '\0';

    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    supervisor->notify_fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (supervisor->notify_fd < 0 ||
        connect(supervisor->notify_fd, (struct sockaddr *)&address, size) < 0)
        return error_set(err, GPUC_E_IO, "cannot reach NOTIFY_SOCKET, %s: %m", path);
    return GPUC_OK;
}

static void supervisor_read_environment(struct supervisor *supervisor)
{
    uint64_t watched_pid = getenv_number("WATCHDOG_PID");
    uint64_t period_us = getenv_number("WATCHDOG_USEC");
    const char *last_exit = getenv(KEEPER_LAST_EXIT);

    supervisor->budget = getenv_number("FDSTORE");
    if (!supervisor->budget)
        log_warning("vectors will not survive a restart: the unit must set FileDescriptorStoreMax, "
                    "and FDSTORE to the same number");
    if (period_us && (!watched_pid || watched_pid == (uint64_t)getpid()))
        supervisor->ping_interval_ms = max_u64(period_us / 1000 / PINGS_PER_PERIOD, 1);
    /* With nothing stored, this is a start, not a restart. */
    if (last_exit && supervisor->n_stored)
        text_escape(supervisor->last_exit, sizeof supervisor->last_exit, last_exit,
                    strlen(last_exit), TEXT_ONE_LINE);
}

/* These variables are meant for this process, and not for any that it or the driver starts. */
static void environment_clear(void)
{
    static const char *const variables[] = {
        "FDSTORE",       "LISTEN_FDNAMES", "LISTEN_FDS",    "LISTEN_PID",
        "NOTIFY_SOCKET", "WATCHDOG_PID",   "WATCHDOG_USEC", KEEPER_LAST_EXIT,
    };

    for (size_t i = 0; i < ARRAY_LEN(variables); i++)
        unsetenv(variables[i]);
}

gpuc_status supervisor_open(const struct options *options, char **argv,
                            struct supervisor **supervisor, struct error *err)
{
    struct supervisor *opened = malloc(sizeof *opened);
    if (!opened)
        return error_no_memory(err);
    *opened = (struct supervisor){ .listener.fd = -1, .notify_fd = -1 };

    process_prepare();
    gpuc_status st = supervisor_inherit(opened, err);
    if (st == GPUC_OK && opened->notify_fd >= 0 && opened->n_stored) {
        /* The keeper of release 0.1.0 stays after an upgrade, and does not remake its socket. */
        listener_adopt_path(&opened->listener);
        listener_renew(&opened->listener);
    }
    if (st == GPUC_OK)
        st = supervisor_connect(opened, err);
    if (st == GPUC_OK && opened->listener.fd < 0)
        st = listener_open(&opened->listener, options->socket, err);
    if (st != GPUC_OK) {
        supervisor_close(opened);
        return st;
    }

    bool supervised = opened->notify_fd >= 0;
    if (supervised)
        supervisor_read_environment(opened);
    environment_clear();
    if (!supervised && !options->no_keeper) {
        int exit_status = keeper_run(options, argv, &opened->listener);
        supervisor_close(opened);
        exit(exit_status);
    }
    *supervisor = opened;
    return GPUC_OK;
}

void supervisor_close(struct supervisor *supervisor)
{
    if (!supervisor)
        return;
    listener_close(&supervisor->listener);
    if (supervisor->notify_fd >= 0)
        close(supervisor->notify_fd);
    for (size_t i = 0; i < supervisor->n_stored; i++) {
        if (supervisor->stored[i].fd >= 0)
            close(supervisor->stored[i].fd);
    }
    free(supervisor->stored);
    free(supervisor->names);
    free(supervisor);
}

int supervisor_listener(const struct supervisor *supervisor)
{
    return supervisor->listener.fd;
}

bool supervisor_renew_listener(struct supervisor *supervisor)
{
    return listener_renew(&supervisor->listener);
}

size_t supervisor_store_budget(const struct supervisor *supervisor)
{
    return supervisor->budget;
}

const char *supervisor_last_exit(const struct supervisor *supervisor)
{
    return supervisor->last_exit;
}

int supervisor_take(struct supervisor *supervisor, const char *name)
{
    if (!supervisor->n_stored)
        return -1;

    struct stored_fd *found = bsearch(&(struct stored_fd){ name }, supervisor->stored,
                                      supervisor->n_stored, sizeof *found, stored_fd_compare);
    int fd = found ? found->fd : -1;
    if (found)
        found->fd = -1;
    return fd;
}

void supervisor_forget_untaken(struct supervisor *supervisor)
{
    for (; supervisor->n_stored; supervisor->n_stored--) {
        const struct stored_fd *stored = &supervisor->stored[supervisor->n_stored - 1];

        if (stored->fd >= 0) {
            supervisor_forget(supervisor, stored->name);
            close(stored->fd);
        }
    }
}

/* Send `head` and `tail` as one datagram, with `fd` unless that is -1. A failure sets errno. */
static bool supervisor_notify(const struct supervisor *supervisor, const char *head,
                              const char *tail, int fd)
{
    const struct iovec parts[] = { { (char *)head, strlen(head) }, { (char *)tail, strlen(tail) } };

    return supervisor->notify_fd < 0 ||
           socket_send(supervisor->notify_fd, parts, ARRAY_LEN(parts), fd) >= 0;
}

/*
 * No answer is needed: the datagram holds the descriptor, and a supervisor reads its messages
 * before it acts on the sender's death.
 */
gpuc_status supervisor_store(struct supervisor *supervisor, const char *name, int fd,
                             struct error *err)
{
    assert(fd_store_name_is_valid(name));
    if (supervisor->budget &&
        !supervisor_notify(supervisor, "FDSTORE=1\nFDPOLL=0\nFDNAME=", name, fd))
        return error_set(err, GPUC_E_UNAVAILABLE, "cannot reach the descriptor store: %m");
    return GPUC_OK;
}

void supervisor_forget(struct supervisor *supervisor, const char *name)
{
    if (supervisor->budget && !supervisor_notify(supervisor, "FDSTOREREMOVE=1\nFDNAME=", name, -1))
        log_warning("cannot remove '%s' from the descriptor store: %m", name);
}

void supervisor_ready(struct supervisor *supervisor, const char *status)
{
    char line[256];

    text_escape(line, sizeof line, status, strlen(status), TEXT_ONE_LINE);
    if (!supervisor_notify(supervisor, "READY=1\nSTATUS=", line, -1))
        log_warning("cannot report readiness: %m");
}

void supervisor_stopping(struct supervisor *supervisor)
{
    supervisor_notify(supervisor, "STOPPING=1", "", -1);
}

/* The first line is what renews a keeper's deadline, and the second systemd's. */
void supervisor_put_off_kill(struct supervisor *supervisor)
{
    supervisor_notify(supervisor, "STOPPING=1\n", "EXTEND_TIMEOUT_USEC=30000000", -1);
}

uint64_t supervisor_ping_interval_ms(const struct supervisor *supervisor)
{
    return supervisor->ping_interval_ms;
}

void supervisor_ping_watchdog(struct supervisor *supervisor)
{
    static const char ping[] = "WATCHDOG=1";

    if (supervisor->notify_fd >= 0)
        send(supervisor->notify_fd, ping, sizeof ping - 1, MSG_DONTWAIT | MSG_NOSIGNAL);
}
