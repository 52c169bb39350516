/*
 * Feeds bytes to a whole daemon on the cpu backend, as one client would. Every reply must be well
 * formed, and nothing may stay behind once the client and its vectors have gone.
 */
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

#include "engine/disk/flusher.h"
#include "engine/room.h"
#include "fuzz.h"
#include "server/server.h"
#include "store/recover.h"
#include "wire/inbox.h"

static uv_loop_t loop;
static struct device device;
static struct store store;
static struct engine engine;
static struct flusher flusher;
static struct server server;

static void give_up(void *context, const char *reason)
{
    (void)context;
    log_error("%s", reason);
    abort();
}

static void daemon_start(void)
{
    static char socket_path[64];
    char folder[] = "/tmp/gpustage-fuzz-XXXXXX";
    REQUIRE(mkdtemp(folder));
    snprintf(socket_path, sizeof socket_path, "%s/0.sock", folder);

    char *argv[] = { "gpustaged",
                     "--no-keeper",
                     "--socket",
                     socket_path,
                     "--device-limit",
                     "4M",
                     "--pinned-limit",
                     "64K",
                     "--work-limit",
                     "1000000",
                     "--spill-limit",
                     "4M",
                     NULL };
    static struct options options;
    static struct supervisor *supervisor;
    struct device_config config = { .stall_timeout_ms = 20000, .give_up = give_up };
    struct backend *backend;
    struct error err;

    options_parse(&options, ARRAY_LEN(argv) - 1, argv);
    REQUIRE(supervisor_open(&options, argv, &supervisor, &err) == GPUC_OK &&
            uv_loop_init(&loop) == 0);
    REQUIRE(cpu_backend_open(&(struct backend_config){ 0 }, &backend, &err) == GPUC_OK);
    REQUIRE(device_init(&device, &loop, backend, &config, &err) == GPUC_OK);
    REQUIRE(store_init(&store, &device, supervisor, &options, &err) == GPUC_OK);
    REQUIRE(store_recover(&store, NULL, &err) == GPUC_OK);
    engine_init(&engine, &store, &options);
    room_init(&engine);
    flusher_init(&flusher, &engine, &options);
    REQUIRE(server_init(&server, &engine, supervisor_listener(supervisor), &err) == GPUC_OK);

    /* Clients come by socketpair, so the socket's file can go at once. */
    char lock_path[80];
    snprintf(lock_path, sizeof lock_path, "%s.lock", socket_path);
    unlink(socket_path);
    unlink(lock_path);
    rmdir(folder);
}

/* True if anything came. */
static bool replies_check(int fd, struct inbox *inbox)
{
    size_t room;
    char *space = inbox_space(inbox, &room);
    ssize_t size = recv(fd, space, room, 0);
    struct message *reply;
    struct error err;

    inbox->end += size > 0 ? (size_t)size : 0;
    for (;;) {
        REQUIRE(inbox_take(inbox, &reply, &err) == GPUC_OK);
        if (!reply)
            return size > 0;
        REQUIRE(reply->root.type == MSGPACK_OBJECT_ARRAY && reply->root.via.array.size == 4);

        const msgpack_object *parts = reply->root.via.array.ptr;
        uint64_t code = 0;
        bool failed = object_u64(object_get(&parts[2], "code"), &code);
        REQUIRE(failed ? code != GPUC_OK && parts[3].type == MSGPACK_OBJECT_NIL
                       : parts[3].type == MSGPACK_OBJECT_MAP);
        message_free(reply);
    }
}

static bool daemon_is_busy(void)
{
    size_t n_busy =
        device.n_calls + server.state.accounts.n_lookups + !TAILQ_EMPTY(&engine.runner.ready);

    for (size_t lane = 0; lane < LANE_COUNT; lane++)
        n_busy += device.n_jobs[lane];
    return n_busy;
}

static void converse(const uint8_t *data, size_t size)
{
    struct inbox inbox = { .limits = { SIZE_MAX, SIZE_MAX } };
    int ends[2];

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    server_admit(&server, ends[1]);
    send(ends[0], data, size, MSG_NOSIGNAL);

    /* Until all is quiet, which may be in the middle of a message or of a `wait`. */
    for (unsigned n_quiet = 0; n_quiet < 3;) {
        uv_run(&loop, UV_RUN_NOWAIT);
        n_quiet = replies_check(ends[0], &inbox) || daemon_is_busy() ? 0 : n_quiet + 1;
    }
    close(ends[0]);
    inbox_deinit(&inbox);
    while (engine.n_callers)
        uv_run(&loop, UV_RUN_NOWAIT);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct vector *vector;
    struct error err;

    if (!engine.store)
        daemon_start();
    converse(data, size);

    while ((vector = store_seek(&store, &(struct name){ .text = "" }))) {
        REQUIRE(store_commit(&store, &(struct update){ .before = vector_ref(vector) }, &err) ==
                GPUC_OK);
        vector_unref(vector);
    }
    REQUIRE(!store.heap.used_bytes && !store.pool.lent_bytes &&
            region_is_empty(&store.bounce.region));
    REQUIRE(!engine.runner.n_tasks && !engine.n_awaiting_locks && !engine.n_mappings &&
            RB_EMPTY(&engine.names));
    return 0;
}
