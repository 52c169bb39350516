/*
 * gpustaged: picks the backend, builds the layers from the bottom up, and runs the loop on the main
 * thread. Each of the last functions here sets up one level, calls the one above it, and cleans up.
 */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "engine/disk/flusher.h"
#include "engine/reaper.h"
#include "engine/room.h"
#include "server/server.h"
#include "service/signals.h"
#include "store/recover.h"
#include "wire/text.h"

/* NVRTC installs its own signal handlers while it compiles, so these are read from a signalfd. */
static const int taken_signals[] = { SIGTERM, SIGINT, SIGHUP };

#define STOP_REASON "asked to stop or restart"

/* A stopping daemon waits this long for work that nobody wants, and then looks this often. */
enum { STOP_PATIENCE_MS = 1000, STOP_CHECK_MS = 100 };

struct daemon {
    struct options options;
    struct supervisor *supervisor;
    struct backend *backend;
    uv_loop_t loop;
    struct device device;
    struct store store;
    struct engine engine;
    struct reaper reaper;
    struct flusher flusher;
    struct server server;

    int signal_fd;
    uv_poll_t signals;
    uv_timer_t watchdog, stop_timer;
    bool stopping;
};

static gpuc_status backend_open(const struct options *options, struct backend **be,
                                struct error *err)
{
    struct backend_config config = {
        .device = options->device,
        .cache_dir = options->cache_dir,
        .cache_limit_bytes = options->cache_limit_bytes,
        .poll_ns = options->poll_us * 1000,
    };

    if (strcmp(options->backend, "cpu") == 0)
        return cpu_backend_open(&config, be, err);
#ifdef GPUSTAGE_HAS_CUDA
    return cuda_backend_open(&config, be, err);
#else
    return error_set(
        err, GPUC_E_UNSUPPORTED,
        "this gpustaged was built without the CUDA Toolkit, so it has only --backend cpu");
#endif
}

/* Exit at once: cleaning up could hang in the driver, and the catalog is always consistent. */
static void daemon_give_up(void *context, const char *reason)
{
    struct daemon *daemon = context;

    log_error("exiting, for a new process to take over: %s", reason);
    store_set_exit_reason(&daemon->store, reason);
    _exit(EXIT_FAILURE);
}

/* A kernel cannot be stopped, but a process that exits takes its kernels with it. */
static void on_stop_timer(uv_timer_t *timer)
{
    struct daemon *daemon = CONTAINER_OF(timer, struct daemon, stop_timer);

    if (!runner_has_only_unwanted_tasks(&daemon->engine.runner) ||
        flusher_is_busy(&daemon->flusher))
        return;
    log_info("exiting without waiting for the requests that only read");
    store_set_exit_reason(&daemon->store, STOP_REASON);
    _exit(EXIT_SUCCESS);
}

static void on_signal(uv_poll_t *signals, int status, int events)
{
    struct daemon *daemon = CONTAINER_OF(signals, struct daemon, signals);
    struct signalfd_siginfo info;

    (void)status, (void)events;
    if (read(daemon->signal_fd, &info, sizeof info) != sizeof info || daemon->stopping)
        return;
    if (info.ssi_signo == SIGHUP) {
        if (supervisor_renew_listener(daemon->supervisor))
            server_replace_listener(&daemon->server, supervisor_listener(daemon->supervisor));
        return;
    }
    daemon->stopping = true;
    log_info("stopping on SIG%s", sigabbrev_np((int)info.ssi_signo));
    supervisor_stopping(daemon->supervisor);
    store_set_exit_reason(&daemon->store, STOP_REASON ", and then killed before it had finished");
    store_stop(&daemon->store);
    reaper_stop(&daemon->reaper);
    flusher_stop(&daemon->flusher);
    server_stop(&daemon->server);
    uv_timer_start(&daemon->stop_timer, on_stop_timer, STOP_PATIENCE_MS, STOP_CHECK_MS);
}

static void on_watchdog(uv_timer_t *watchdog)
{
    supervisor_ping_watchdog(CONTAINER_OF(watchdog, struct daemon, watchdog)->supervisor);
}

/* Report readiness, and serve until a signal has come and every session and slow call has ended. */
static void daemon_loop(struct daemon *daemon)
{
    const struct backend *be = daemon->backend;
    uint64_t ping_ms = supervisor_ping_interval_ms(daemon->supervisor);
    struct error status;

    uv_poll_start(&daemon->signals, UV_READABLE, on_signal);
    uv_unref((uv_handle_t *)&daemon->signals);
    uv_timer_init(&daemon->loop, &daemon->watchdog);
    uv_unref((uv_handle_t *)&daemon->watchdog);
    uv_timer_init(&daemon->loop, &daemon->stop_timer);
    uv_unref((uv_handle_t *)&daemon->stop_timer);
    if (ping_ms)
        uv_timer_start(&daemon->watchdog, on_watchdog, ping_ms, ping_ms);

    if (daemon->store.unavailable.code != GPUC_OK) {
        error_format(&status, "refusing work: %s", daemon->store.unavailable.message);
        log_error("%s", status.message);
    } else {
        error_format(&status, "serving %s of %s with the %s backend",
                     size_text(daemon->store.heap.limit_bytes).text, be->device_name, be->name);
        log_info("%s", status.message);
    }
    supervisor_ready(daemon->supervisor, status.message);

    uv_run(&daemon->loop, UV_RUN_DEFAULT);
    store_set_exit_reason(&daemon->store, STOP_REASON);
    uv_close((uv_handle_t *)&daemon->watchdog, NULL);
    uv_close((uv_handle_t *)&daemon->stop_timer, NULL);
}

/* Set up the store, the engine and the server, run the loop, and take them down. */
static gpuc_status daemon_serve(struct daemon *daemon, struct error *err)
{
    gpuc_status st =
        store_init(&daemon->store, &daemon->device, daemon->supervisor, &daemon->options, err);
    if (st != GPUC_OK)
        return st;

    st = store_recover(&daemon->store, daemon->options.state_dir, err);
    engine_init(&daemon->engine, &daemon->store, &daemon->options);
    room_init(&daemon->engine);
    reaper_init(&daemon->reaper, &daemon->engine);
    flusher_init(&daemon->flusher, &daemon->engine, &daemon->options);
    if (st == GPUC_OK)
        st = flusher_enable(&daemon->flusher, err);
    if (st == GPUC_OK)
        st = server_init(&daemon->server, &daemon->engine, supervisor_listener(daemon->supervisor),
                         err);
    if (st == GPUC_OK) {
        store_start(&daemon->store);
        daemon_loop(daemon);
        server_deinit(&daemon->server);
    }
    flusher_deinit(&daemon->flusher);
    reaper_deinit(&daemon->reaper);
    engine_deinit(&daemon->engine);
    store_deinit(&daemon->store);
    return st;
}

/* Open the backend, serve, and close it. */
static gpuc_status daemon_run(struct daemon *daemon, struct error *err)
{
    struct device_config config = {
        .poll_ns = daemon->options.poll_us * 1000,
        .stall_timeout_ms = daemon->options.stall_timeout_ms,
        .give_up = daemon_give_up,
        .context = daemon,
    };
    struct error close_err;

    gpuc_status st = backend_open(&daemon->options, &daemon->backend, err);
    if (st != GPUC_OK)
        return st;

    st = device_init(&daemon->device, &daemon->loop, daemon->backend, &config, err);

    bool has_device = st == GPUC_OK;
    if (has_device)
        st = daemon_serve(daemon, err);
    if (daemon->backend->ops->close(daemon->backend, &close_err) != GPUC_OK && st == GPUC_OK)
        st = error_set(err, close_err.code, "%s", close_err.message);
    if (has_device)
        device_deinit(&daemon->device);
    return st;
}

/* Set up the loop and its signals, run, and close them. */
static gpuc_status daemon_main(struct daemon *daemon, struct error *err)
{
    /* SIGHUP is the keeper's business, unless there is none. */
    size_t n_signals = ARRAY_LEN(taken_signals) - (daemon->options.no_keeper ? 0 : 1);

    daemon->signal_fd = signals_open(taken_signals, n_signals);

    int result = daemon->signal_fd < 0 ? -errno : uv_loop_init(&daemon->loop);
    if (result == 0)
        result = uv_poll_init(&daemon->loop, &daemon->signals, daemon->signal_fd);
    if (result < 0)
        return error_set(err, GPUC_E_NO_MEMORY, "cannot set up the loop: %s", uv_strerror(result));

    gpuc_status st = daemon_run(daemon, err);
    uv_close((uv_handle_t *)&daemon->signals, NULL);
    uv_run(&daemon->loop, UV_RUN_DEFAULT); /* Finishes closing the handles. */
    uv_loop_close(&daemon->loop);
    close(daemon->signal_fd);
    return st;
}

int main(int argc, char **argv)
{
    static struct daemon daemon;
    struct error err;

    options_parse(&daemon.options, argc, argv);
    log_init(daemon.options.log_level);
    setenv("UV_THREADPOOL_SIZE", DEVICE_WORKERS, true);

    gpuc_status st = supervisor_open(&daemon.options, argv, &daemon.supervisor, &err);
    if (st == GPUC_OK) {
        st = daemon_main(&daemon, &err);
        supervisor_close(daemon.supervisor);
    }
    if (st != GPUC_OK)
        log_error("%s", err.message);
    return st == GPUC_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
