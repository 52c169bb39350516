/*
 * Plays a client that does anything at all to its rings, against the daemon's end of them. While it
 * keeps to the rules, the daemon must get exactly the bytes that it wrote. After that, the daemon
 * may get rubbish or an error, but must stay within the rings and keep its own counts.
 */
#include <errno.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "fuzz.h"
#include "server/transport/transport.h"

enum move { WRITE, READ_REPLY, SET_WORD, SCRIBBLE, DAEMON_RECEIVE, DAEMON_SEND, N_MOVES };

enum { MOVE_BYTES = 4, MAX_MOVES = 64, SIZE_STEP = 3, PERIOD = 251 };

struct game {
    struct transport daemon;
    struct inbox inbox;
    struct rings client;
    bool has_cheated;
};

/* Both ends send the same endless stream, so each knows what it should get at any count. */
static const char *stream_at(uint64_t count)
{
    static char stream[UINT16_MAX * SIZE_STEP + RING_BYTES + PERIOD];

    for (size_t i = stream[1] ? sizeof stream : 0; i < sizeof stream; i++)
        stream[i] = (char)(i % PERIOD);
    return stream + count % PERIOD;
}

/* False once the daemon would close the connection. */
static bool daemon_receive(struct game *game)
{
    uint64_t count = game->daemon.rings.in.count;
    ssize_t size = transport_receive(&game->daemon, &game->inbox, true);
    struct error err;

    if (size < 0) {
        REQUIRE(errno == EAGAIN || game->has_cheated);
        return errno == EAGAIN;
    }
    REQUIRE(size > 0 && size <= RING_BYTES && game->daemon.rings.in.count == count + (size_t)size);
    REQUIRE(game->has_cheated ||
            !memcmp(game->inbox.bytes + game->inbox.end - size, stream_at(count), (size_t)size));
    inbox_scan(&game->inbox, &err);
    return true;
}

static bool daemon_send(struct game *game, size_t size)
{
    uint64_t count = game->daemon.rings.out.count;
    int no_fd = -1;
    ssize_t sent =
        transport_send(&game->daemon, &(struct iovec){ (void *)stream_at(count), size }, 1, &no_fd);

    REQUIRE(sent <= (ssize_t)min_u64(size, RING_BYTES) && (sent >= 0 || game->has_cheated));
    REQUIRE(sent < 0 || transport_is_full(&game->daemon) == ((size_t)sent < size));
    return sent >= 0;
}

static bool play(struct game *game, const uint8_t move[MOVE_BYTES])
{
    static char taken[RING_BYTES];
    struct rings *client = &game->client;
    size_t size = ((size_t)move[2] << 8 | move[3]) * SIZE_STEP;
    uint64_t count = client->in.count;
    ssize_t n;

    switch ((enum move)(move[0] % N_MOVES)) {
    case WRITE:
        rings_write(client, stream_at(client->out.count), size);
        break;
    case READ_REPLY:
        n = rings_read(client, taken, min_u64(size, sizeof taken));
        REQUIRE(game->has_cheated || (n >= 0 && !memcmp(taken, stream_at(count), (size_t)n)));
        break;
    case SET_WORD: /* One word in each cache line, moved a little or a long way, up or down. */
        ((uint64_t *)client->header)[move[1] % 8 * 8] += (uint64_t)(int16_t)(size / SIZE_STEP)
                                                         << (move[1] / 8 * 2);
        game->has_cheated = true;
        break;
    case SCRIBBLE:
        memset((char *)client->header + size % RINGS_BYTES, move[1], 64);
        game->has_cheated = true;
        break;
    case DAEMON_RECEIVE:
        return daemon_receive(game);
    case DAEMON_SEND:
        return daemon_send(game, size);
    case N_MOVES:
        break;
    }
    return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct game game = { .inbox.limits = { WIRE_MESSAGE_BYTES, WIRE_MESSAGE_ITEMS } };
    struct error err;
    int ends[2], fd;

    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0);
    game.daemon.fd = ends[0];
    REQUIRE(transport_make_rings(&game.daemon, &fd, &err) == GPUC_OK);
    REQUIRE(rings_map(&game.client, fd, RING_CLIENT));
    game.client.owes_bell = true;
    REQUIRE(rings_send_bell(&game.client, ends[1]));
    REQUIRE(daemon_receive(&game) && game.daemon.uses_rings);

    for (size_t i = 0; i < min_u64(size / MOVE_BYTES, MAX_MOVES); i++)
        if (!play(&game, data + i * MOVE_BYTES))
            break;

    rings_unmap(&game.client);
    transport_deinit(&game.daemon);
    inbox_deinit(&game.inbox);
    close(fd), close(ends[0]), close(ends[1]);
    return 0;
}
