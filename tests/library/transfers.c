/* Bytes up and down, by every road and every kind of gpuc_io. */
#include <dirent.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>

#include "case.h"

/* On both sides of each size at which the library changes its ways. */
static const size_t sizes[] = {
    0, 1, 4099, 128 * KIB, 128 * KIB + 1, 512 * KIB + 7, MIB, 9 * MIB - 1, 37 * MIB + 13
};

struct tape {
    unsigned char *bytes;
    bool is_source;
    bool in_order;
    uint64_t next;
};

static gpuc_status tape_move(void *context, uint64_t offset, void *bytes, size_t size)
{
    struct tape *tape = context;

    CHECK(offset % 4096 == 0);
    if (tape->in_order) {
        CHECK(offset == tape->next);
        tape->next += size;
    }
    memcpy(tape->is_source ? bytes : tape->bytes + offset,
           tape->is_source ? tape->bytes + offset : bytes, size);
    return GPUC_OK;
}

static void progress_note(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    uint64_t *last = context;

    CHECK(done_bytes > *last && done_bytes <= total_bytes);
    *last = done_bytes;
}

/* Move `size` bytes between `bytes` and the vector "v", by way of this kind of io. */
static void move(gpuc_conn *conn, gpuc_method method, gpuc_io_kind kind, unsigned char *bytes,
                 size_t size)
{
    enum { LEAD = 3 };
    bool puts = method == GPUC_PUT, is_file = kind == GPUC_IO_FILE || kind == GPUC_IO_STREAM;
    struct tape tape = { bytes, puts, kind == GPUC_IO_CALLBACK };
    int fd = memfd_create("file", 0);
    const gpuc_io ios[] = {
        [GPUC_IO_MEMORY] = gpuc_io_memory(bytes, size),
        [GPUC_IO_FILE] = gpuc_io_file(fd, LEAD, size),
        [GPUC_IO_STREAM] = gpuc_io_stream(fd, size),
        [GPUC_IO_CALLBACK] = gpuc_io_callback(tape_move, &tape, size),
        [GPUC_IO_PARALLEL] = gpuc_io_parallel(tape_move, &tape, size),
    };
    uint64_t done_bytes = 0;

    CHECK(lseek(fd, LEAD, SEEK_SET) == LEAD);
    CHECK(!is_file || !puts || pwrite(fd, bytes, size, LEAD) == (ssize_t)size);
    OK(CALL(method, .name = "v", .type = puts ? BYTES(size) : NULL, .io = ios[kind],
            .progress = progress_note, .tag = &done_bytes));
    CHECK(done_bytes == size);
    CHECK(!is_file || puts || pread(fd, bytes, size + 1, LEAD) == (ssize_t)size);
    close(fd);
}

/* All sizes but the largest, which only wraps around the staging buffer. */
static void round_trips(const gpuc_options *options)
{
    gpuc_conn *conn = connect_with(options);

    for (size_t i = 0; i + 1 < LENGTH(sizes); i++) {
        unsigned char *source = pattern_new(sizes[i] + 1, 0), *sink = pattern_new(sizes[i] + 1, 1);

        for (gpuc_io_kind kind = GPUC_IO_MEMORY; kind <= GPUC_IO_PARALLEL; kind++) {
            pattern_fill(source + 1, sizes[i], kind);
            move(conn, GPUC_PUT, kind, source + 1, sizes[i]);
            move(conn, GPUC_GET, kind, sink + 1, sizes[i]);
            CHECK(memcmp(source + 1, sink + 1, sizes[i]) == 0);
        }
        free(source);
        free(sink);
    }
    gpuc_close(conn);
}

CASE(every_kind_of_io_round_trips_on_staging_threads)
{
    uint64_t before = STATS("roads", "pinned", "up_bytes");

    round_trips(&GPUC_OPTIONS(.staging_threads = 4));
    CHECK(STATS("roads", "pinned", "up_bytes") - before > 5 * (9 * MIB));
}

CASE(every_kind_of_io_round_trips_through_the_socket)
{
    uint64_t before = STATS("roads", "pinned", "up_bytes");

    round_trips(&GPUC_OPTIONS(.flags = GPUC_INLINE_ONLY));
    CHECK(STATS("roads", "pinned", "up_bytes") == before);
}

static size_t count_threads(void)
{
    DIR *tasks = opendir("/proc/self/task");
    size_t n = 0;

    CHECK(tasks);
    while (readdir(tasks))
        n++;
    closedir(tasks);
    return n;
}

CASE(staging_threads_are_bounded_and_can_be_turned_off)
{
    put_pattern(conn, "v", 8 * MIB, 0); /* A sanitizer starts a thread of its own with the first. */

    size_t before = count_threads();
    gpuc_conn *alone = connect_with(&GPUC_OPTIONS(.staging_threads = 1));
    gpuc_conn *three = connect_with(&GPUC_OPTIONS(.staging_threads = 3));

    put_pattern(alone, "v", 8 * MIB, 1);
    check_vector(alone, "v", 8 * MIB, 1);
    CHECK(count_threads() == before);
    check_vector(three, "v", 8 * MIB, 1);
    CHECK(count_threads() == before + 2);
    gpuc_close(alone);
    gpuc_close(three);
}

CASE(staging_threads_that_poll_are_exact_and_then_sleep)
{
    gpuc_conn *large = connect_as_if_large();

    for (unsigned i = 0; i < LENGTH(sizes); i++) {
        put_pattern(large, "v", sizes[i], i);
        check_vector(large, "v", sizes[i], i);
    }
    check_vector(conn, "v", sizes[LENGTH(sizes) - 1], LENGTH(sizes) - 1);

    /* Threads that went on polling would never let this end. */
    for (clock_t before = 0; clock() - before > CLOCKS_PER_SEC / 500; usleep(50000))
        before = clock();
    gpuc_close(large);
}

CASE(a_pointer_within_a_pinned_buffer_is_not_copied)
{
    enum { SIZE = 1000, LEAD = 4100 };
    gpuc_buffer *buffer;

    OK(gpuc_buffer_new(conn, MIB, &buffer));

    unsigned char *bytes = buffer->data;
    uint64_t up = STATS("roads", "pinned", "up_bytes");
    uint64_t down = STATS("roads", "pinned", "down_bytes");
    memset(bytes, 0xee, MIB);
    pattern_fill(bytes + LEAD, SIZE, 5);
    OK(gpuc_put(conn, "v", BYTES(SIZE), bytes + LEAD));
    OK(gpuc_get(conn, "v", bytes + 1, SIZE));
    CHECK(bytes[0] == 0xee && bytes[SIZE + 1] == 0xee && !memcmp(bytes + 1, bytes + LEAD, SIZE));
    CHECK(STATS("roads", "pinned", "up_bytes") == up + SIZE);
    CHECK(STATS("roads", "pinned", "down_bytes") == down + SIZE);
    check_vector(conn, "v", SIZE, 5);

    gpuc_buffer_free(buffer);
    CHECK(STATS("pinned", "used_bytes") == 0);
}

CASE(a_buffer_and_a_result_outlive_their_connection)
{
    gpuc_conn *brief = connect_with(NULL);
    gpuc_buffer *buffer;
    gpuc_result *result;

    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_buffer_new(brief, MIB, &buffer));
    OK(gpuc_call(brief, &GPUC_REQUEST(GPUC_GET, .name = "v"), &result));
    pattern_fill(buffer->data, MIB, 2);
    gpuc_close(brief);
    while (STATS("clients") > 1 || STATS("pinned", "used_bytes"))
        usleep(1000);

    OK(gpuc_put(conn, "v", BYTES(MIB), buffer->data));
    check_vector(conn, "v", MIB, 2);
    EXPECT(GPUC_E_INVALID, gpuc_read(conn, result->values[0], 0, buffer->data, 1));
    CHECK(strcmp(result->info->name, "v") == 0);
    gpuc_result_free(result);
    gpuc_buffer_free(buffer);
}

CASE(a_value_stays_whole_while_its_name_is_replaced)
{
    static const size_t lengths[] = { 3000, 3 * MIB };
    gpuc_buffer *buffer;

    OK(gpuc_buffer_new(conn, 3 * MIB, &buffer));
    for (size_t i = 0; i < LENGTH(lengths); i++) {
        size_t size = lengths[i], third = size / 3;
        unsigned char *expected = pattern_new(size, 1), *actual = pattern_new(size, 9);
        gpuc_result *result;

        put_pattern(conn, "v", size, 1);
        OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = "v"), &result));

        const gpuc_value *value = result->values[0];
        CHECK(value->size_bytes == size && (value->data != NULL) == (i == 0));
        OK(gpuc_read(conn, value, 0, actual, 100));
        OK(gpuc_rm(conn, "v"));
        put_pattern(conn, "v", size, 2);
        OK(gpuc_read(conn, value, 100, actual + 100, size - 100));
        OK(gpuc_read(conn, value, third, buffer->data, third));
        CHECK(!memcmp(actual, expected, size) && !memcmp(buffer->data, expected + third, third));
        EXPECT(GPUC_E_RANGE, gpuc_read(conn, value, size, actual, 1));
        EXPECT(GPUC_E_RANGE, gpuc_read(conn, value, UINT64_MAX - 3, actual, 8));
        gpuc_result_free(result);
        free(expected);
        free(actual);
    }
    gpuc_buffer_free(buffer);
}

CASE(a_range_of_any_size_is_written_and_read)
{
    size_t size = 6 * MIB;
    unsigned char *expected = pattern_new(size, 1), *actual = pattern_new(size, 2);
    static const size_t ranges[][2] = { { 5, 10 }, { 4097, 5 * MIB } };

    put_pattern(conn, "v", size, 1);
    for (size_t i = 0; i < LENGTH(ranges); i++) {
        size_t offset = ranges[i][0], n = ranges[i][1];

        pattern_fill(expected + offset, n, 7);
        OK(CALL(GPUC_WRITE, .name = "v", .offset_bytes = offset,
                .io = gpuc_io_memory(expected + offset, n)));
        OK(CALL(GPUC_GET, .name = "v", .offset_bytes = offset - 1,
                .io = gpuc_io_memory(actual, n + 2)));
        CHECK(memcmp(actual, expected + offset - 1, n + 2) == 0);
    }
    EXPECT(GPUC_E_RANGE, gpuc_get(conn, "v", actual, size - 1));
    EXPECT(GPUC_E_RANGE, gpuc_get(conn, "v", actual, size + 1));
    free(expected);
    free(actual);
}

static gpuc_status fail_late(void *context, uint64_t offset, void *bytes, size_t size)
{
    (void)bytes;
    return offset + size > *(size_t *)context ? GPUC_E_FORMAT : GPUC_OK;
}

CASE(a_source_that_fails_leaves_the_old_value)
{
    size_t size = 3 * MIB, good = 2 * MIB;
    int fd = memfd_create("short", 0);

    CHECK(ftruncate(fd, (off_t)good) == 0);
    put_pattern(conn, "v", 100, 1);

    uint64_t used = STATS("device", "used_bytes");
    const gpuc_io ios[] = { gpuc_io_callback(fail_late, &good, size),
                            gpuc_io_parallel(fail_late, &good, size), gpuc_io_file(fd, 0, size),
                            gpuc_io_stream(fd, size), gpuc_io_file(-1, 0, size) };
    for (size_t i = 0; i < LENGTH(ios); i++) {
        EXPECT(i < 2 ? GPUC_E_FORMAT : GPUC_E_IO,
               CALL(GPUC_PUT, .name = "v", .type = BYTES(size), .io = ios[i]));
        check_vector(conn, "v", 100, 1);
        CHECK(STATS("pinned", "used_bytes") == 0);
    }
    while (STATS("device", "used_bytes") != used)
        usleep(1000);
    close(fd);
}

CASE(a_sink_that_is_closed_or_full_raises_no_signal)
{
    struct rlimit limit;
    int ends[2], fd = memfd_create("full", 0);

    put_pattern(conn, "v", 2 * MIB, 1);
    CHECK(pipe(ends) == 0 && close(ends[0]) == 0);
    EXPECT(GPUC_E_IO, CALL(GPUC_GET, .name = "v", .io = gpuc_io_stream(ends[1], 2 * MIB)));
    CHECK(strstr(gpuc_message(conn), "Broken pipe"));

    CHECK(getrlimit(RLIMIT_FSIZE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ 4096, limit.rlim_max }) == 0);
    EXPECT(GPUC_E_IO, CALL(GPUC_GET, .name = "v", .io = gpuc_io_file(fd, 0, 2 * MIB)));
    CHECK(setrlimit(RLIMIT_FSIZE, &limit) == 0);
    check_vector(conn, "v", 2 * MIB, 1);
    close(ends[1]);
    close(fd);
}

CASE(a_process_with_no_descriptor_left_still_transfers)
{
    struct rlimit limit;
    gpuc_buffer *buffer;
    int next_fd = dup(0);

    close(next_fd);
    CHECK(getrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(setrlimit(RLIMIT_NOFILE, &(struct rlimit){ (rlim_t)next_fd, limit.rlim_max }) == 0);
    put_pattern(conn, "v", MIB, 1);
    check_vector(conn, "v", MIB, 1);
    EXPECT(GPUC_E_LIMIT, gpuc_buffer_new(conn, MIB, &buffer));
    CHECK(setrlimit(RLIMIT_NOFILE, &limit) == 0);
    CHECK(STATS("pinned", "used_bytes") == 0);
}

CASE(a_child_of_fork_has_a_connection_of_its_own)
{
    gpuc_buffer *buffer;
    gpuc_result *held;
    int status;

    put_pattern(conn, "v", 2 * MIB, 1);
    OK(gpuc_buffer_new(conn, MIB, &buffer));
    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = "v"), &held));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_WAIT, .name = "child")));

    pid_t child = fork();
    if (child == 0) {
        gpuc_result *none;

        EXPECT(GPUC_E_NOT_FOUND, gpuc_next(conn, 0, &none));
        gpuc_buffer_free(buffer);
        gpuc_result_free(held);
        put_pattern(conn, "child", 3 * MIB, 2);
        gpuc_close(conn);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    next_is(conn, GPUC_OK);

    uint64_t before = STATS("roads", "pinned", "down_bytes");
    OK(gpuc_read(conn, held->values[0], 0, buffer->data, 64));
    CHECK(STATS("roads", "pinned", "down_bytes") == before + 64);
    check_vector(conn, "child", 3 * MIB, 2);
    gpuc_result_free(held);
    gpuc_buffer_free(buffer);
}

/* Those below are run in ways of their own. */

CASE(run_big)
{
    put_pattern(conn, "v", 200 * MIB, 1);
    check_vector(conn, "v", 200 * MIB, 1);
}

CASE(run_forwarded)
{
    gpuc_buffer *buffer;
    gpuc_mapping *mapping;

    put_pattern(conn, "v", 5 * MIB, 1);
    check_vector(conn, "v", 5 * MIB, 1);
    EXPECT(GPUC_E_UNSUPPORTED, gpuc_buffer_new(conn, MIB, &buffer));
    EXPECT(GPUC_E_UNSUPPORTED, gpuc_map(conn, "v", 0, &mapping));
    CHECK(STATS("roads", "pinned", "up_bytes") == 0 && STATS("pinned", "used_bytes") == 0);
}

/* One of many at once. It overwrites its source as soon as the call returns. */
CASE(run_worker)
{
    pid_t own = getpid();
    size_t n = 200000 + (size_t)own % 1000;
    int32_t *x = malloc(n * sizeof *x);
    char name[32];

    CHECK(x);
    snprintf(name, sizeof name, "worker%d", (int)own);
    for (int32_t round = 0; round < 5; round++) {
        gpuc_binding bindings[] = { gpuc_bind_vector("x", name), gpuc_bind_int("k", round) };

        for (size_t i = 0; i < n; i++)
            x[i] = (int32_t)i ^ own;
        OK(gpuc_put(conn, name, &GPUC_TYPE(GPUC_I32, n), x));
        memset(x, 0xff, n * sizeof *x);
        OK(gpuc_eval(conn, "x = x + k", bindings, 2, NULL));
        OK(gpuc_get(conn, name, x, n * sizeof *x));
        for (size_t i = 0; i < n; i++)
            CHECK(x[i] == ((int32_t)i ^ own) + round);
    }
    free(x);
}

CASE(run_churn)
{
    size_t size = 129 * KIB, good = 0;
    unsigned char *source = pattern_new(size, 1), *sink = pattern_new(size, 2);
    gpuc_request put = GPUC_REQUEST(GPUC_PUT, .name = "v", .type = BYTES(size),
                                    .io = gpuc_io_memory(source, size));
    gpuc_request refused = put, failed = put;
    gpuc_result *result;

    refused.if_version = GPUC_ABSENT;
    failed.io = gpuc_io_parallel(fail_late, &good, size);
    for (unsigned i = 0; i < 2500; i++) {
        memcpy(source, &i, sizeof i);
        OK(gpuc_call(conn, &put, NULL));
        EXPECT(GPUC_E_VERSION, gpuc_call(conn, &refused, NULL));
        if (i % 10) {
            EXPECT(GPUC_E_FORMAT, gpuc_call(conn, &failed, NULL));
        } else {
            OK(gpuc_submit(conn, &refused));
            gpuc_cancel(conn);
            OK(gpuc_next(conn, 0, &result));
            gpuc_result_free(result);
        }
        OK(gpuc_get(conn, "v", sink, size));
        CHECK(memcmp(source, sink, size) == 0);
    }
    free(source);
    free(sink);
}
