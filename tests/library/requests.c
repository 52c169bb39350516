/* The methods, batches, pipelines, and what is refused. */
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

#include "case.h"

static uint64_t rows_of(gpuc_conn *conn, const char *name)
{
    gpuc_result *result;

    OK(gpuc_stat(conn, name, &result));

    uint64_t rows = result->info->type.shape[0];
    gpuc_result_free(result);
    return rows;
}

CASE(each_method_reaches_the_daemon)
{
    gpuc_result *result;
    float row[3] = { 1, 2, 3 }, all[3][3];
    char group[16];

    snprintf(group, sizeof group, "%u", getegid());
    OK(CALL(GPUC_CREATE, .name = "a", .type = &GPUC_TYPE(GPUC_F32, 1, 3), .capacity = 5,
            .flags = GPUC_SET_MODE, .if_version = GPUC_ABSENT));
    OK(CALL(GPUC_CHMOD, .name = "a", .mode = 0640));
    OK(CALL(GPUC_CHGRP, .name = "a", .group = group));
    OK(gpuc_append(conn, "a", &GPUC_TYPE(GPUC_F32, 3), row));
    OK(CALL(GPUC_RESERVE, .name = "a", .capacity = 100));
    OK(CALL(GPUC_RESIZE, .name = "a", .length = 3));
    put_pattern(conn, "b", 1, 0);
    EXPECT(GPUC_E_EXISTS, CALL(GPUC_MV, .name = "a", .to = "b", .flags = GPUC_NO_REPLACE));
    OK(CALL(GPUC_MV, .name = "a", .to = "c"));
    OK(gpuc_get(conn, "c", all, sizeof all));
    CHECK(all[0][2] == 0 && all[1][0] == 1 && all[1][2] == 3 && all[2][0] == 0);

    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_LS, .limit = 1), &result));
    CHECK(result->n_vectors == 1 && result->more && strcmp(result->vectors[0]->name, "b") == 0);
    gpuc_result_free(result);
    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_LS, .after = "b"), &result));

    const gpuc_info *info = result->vectors[0];
    CHECK(result->n_vectors == 1 && !result->more && info->type.dtype == GPUC_F32);
    CHECK(info->size_bytes == sizeof all && info->capacity >= 100 && info->mode == 0640);
    CHECK(info->uid == geteuid() && info->gid == getegid() && info->state == GPUC_STATE_OK);
    EXPECT(GPUC_E_VERSION, CALL(GPUC_RM, .name = "c", .if_version = info->version + 1));
    EXPECT(GPUC_E_TIMEOUT, CALL(GPUC_WAIT, .name = "c", .version = info->version, .timeout_ms = 5));
    OK(CALL(GPUC_WAIT, .name = "c", .version = info->version - 1));
    OK(CALL(GPUC_RM, .name = "c", .if_version = info->version));
    gpuc_result_free(result);

    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_HELLO), &result));
    CHECK(strstr(result->json, "\"protocol\":1"));
    gpuc_result_free(result);
}

CASE(a_struct_goes_up_and_comes_back)
{
    struct particle {
        float pos[3];
        double fit;
    } in[2] = { { { 1, 2, 3 }, 4 }, { { 5, 6, 7 }, 8 } };
    const gpuc_field fields[] = { { "pos", offsetof(struct particle, pos), GPUC_F32, 1, { 3 } },
                                  { "fit", offsetof(struct particle, fit), GPUC_F64 } };
    gpuc_type type = { GPUC_RECORD, 1, { 2 }, &(gpuc_record){ sizeof in[0], 2, fields } };
    gpuc_result *result;

    CHECK(gpuc_type_bytes(&type) == sizeof in);
    OK(gpuc_put(conn, "p", &type, in));
    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = "p"), &result));

    const gpuc_record *record = result->values[0]->type.record;
    const struct particle *out = result->values[0]->data;
    CHECK(record->n_fields == 2 && strcmp(record->fields[1].name, "fit") == 0);
    CHECK(out[1].pos[2] == 7 && out[1].fit == 8);
    gpuc_result_free(result);
}

CASE(a_program_takes_each_kind_of_binding)
{
    int64_t x[] = { 1, 2, 3 }, y[] = { 10, 20, 30 };
    gpuc_type type = GPUC_TYPE(GPUC_I64, 3);
    gpuc_binding bindings[] = {
        gpuc_bind_vector("x", "a name"),
        gpuc_bind_array("y", &type, y),
        gpuc_bind_int("i", -2),
        gpuc_bind_float("f", 0.5),
        { "u", GPUC_BIND_UINT, 7 },
        { "b", GPUC_BIND_BOOL, 1 },
        { "z", .if_version = GPUC_ABSENT },
    };
    const char *program = "z = x * i + y + u; sum(z), sum(where(b, x, y) * f)";
    gpuc_result *result;

    OK(gpuc_put(conn, "a name", &type, x));
    OK(gpuc_eval(conn, program, bindings, LENGTH(bindings), &result));
    CHECK(result->n_values == 2 && *(const int64_t *)result->values[0]->data == 69);
    CHECK(result->values[1]->type.dtype == GPUC_F64);
    CHECK(*(const double *)result->values[1]->data == 3);
    CHECK(result->n_assigned == 1 && strcmp(result->assigned[0].ident, "z") == 0);
    OK(CALL(GPUC_STAT, .name = "z", .if_version = result->assigned[0].version));
    gpuc_result_free(result);
    EXPECT(GPUC_E_VERSION, gpuc_eval(conn, program, bindings, LENGTH(bindings), &result));
    CHECK(!result);
}

enum { N_PARTS = 300 };

struct many {
    char names[N_PARTS][8];
    gpuc_type types[N_PARTS];
    unsigned char *bytes[N_PARTS];
    gpuc_request requests[N_PARTS + 1];
};

static size_t part_bytes(size_t i)
{
    return i % 100 == 7 ? 5 * MIB + i : i * 997 % (140 * KIB);
}

CASE(an_atomic_batch_of_any_sizes_commits_all_or_none)
{
    static struct many many;
    gpuc_result *result;

    for (unsigned i = 0; i < N_PARTS; i++) {
        snprintf(many.names[i], sizeof many.names[i], "v%u", i);
        many.types[i] = *BYTES(part_bytes(i));
        many.bytes[i] = pattern_new(part_bytes(i), i);
        many.requests[i] = GPUC_REQUEST(GPUC_PUT, .name = many.names[i], .type = &many.types[i],
                                        .io = gpuc_io_memory(many.bytes[i], part_bytes(i)));
    }
    many.requests[N_PARTS] = GPUC_REQUEST(GPUC_RM, .name = "absent");

    gpuc_request batch = GPUC_REQUEST(GPUC_BATCH, .flags = GPUC_ATOMIC, .requests = many.requests,
                                      .n_requests = N_PARTS + 1);
    EXPECT(GPUC_E_NOT_FOUND, gpuc_call(conn, &batch, &result));
    CHECK(result->failed_index == N_PARTS && result->n_results == 0 && STATS("vectors") == 0);
    gpuc_result_free(result);
    while (STATS("device", "used_bytes"))
        usleep(1000);

    batch.n_requests = N_PARTS;
    OK(gpuc_call(conn, &batch, &result));
    CHECK(result->n_results == N_PARTS && result->results[7]->info->size_bytes == part_bytes(7));
    gpuc_result_free(result);

    /* Back again, in a batch whose last request fails. */
    for (unsigned i = 0; i < N_PARTS; i++) {
        memset(many.bytes[i], 0, part_bytes(i));
        many.requests[i].method = GPUC_GET;
        many.requests[i].type = NULL;
    }
    EXPECT(GPUC_E_NOT_FOUND,
           CALL(GPUC_BATCH, .requests = many.requests, .n_requests = N_PARTS + 1));
    for (unsigned i = 0; i < N_PARTS; i++) {
        unsigned char *expected = pattern_new(part_bytes(i), i);
        CHECK(memcmp(many.bytes[i], expected, part_bytes(i)) == 0);
        free(expected);
        free(many.bytes[i]);
    }
}

CASE(a_plain_batch_stops_at_its_first_failure)
{
    unsigned char *bytes = pattern_new(MIB, 1), some[10];
    gpuc_request put = GPUC_REQUEST(GPUC_PUT, .type = BYTES(MIB), .io = gpuc_io_memory(bytes, MIB));
    gpuc_request requests[] = { put, GPUC_REQUEST(GPUC_EVAL, .program = "a + 0"),
                                GPUC_REQUEST(GPUC_STAT, .name = "absent"), put };
    gpuc_result *result;

    requests[0].name = "a";
    requests[3].name = "b";
    EXPECT(
        GPUC_E_NOT_FOUND,
        gpuc_call(conn, &GPUC_REQUEST(GPUC_BATCH, .requests = requests, .n_requests = 4), &result));
    CHECK(result->failed_index == 2 && result->n_results == 2 && STATS("vectors") == 1);
    OK(gpuc_read(conn, result->results[1]->values[0], 1, some, sizeof some));
    CHECK(memcmp(some, bytes + 1, sizeof some) == 0);
    gpuc_result_free(result);
    check_vector(conn, "a", MIB, 1);
    OK(gpuc_rm(conn, "a"));
    while (STATS("device", "used_bytes"))
        usleep(1000);
    OK(CALL(GPUC_BATCH));
    free(bytes);
}

CASE(requests_that_share_a_stream_use_it_in_order)
{
    static const size_t sizes[] = { 16, 256 * KIB, 100, 0, 200 * KIB, 5 };
    enum { N = LENGTH(sizes) };
    int in = memfd_create("in", 0), out = memfd_create("out", 0);
    unsigned char *bytes = pattern_new(MIB, 1), *back = pattern_new(MIB, 2);
    gpuc_request puts[N], gets[N];
    gpuc_result *values[N];
    gpuc_type types[N];
    char names[N][2] = { 0 };
    size_t total = 0;

    CHECK(pwrite(in, bytes, MIB, 0) == MIB);
    for (size_t i = 0; i < N; i++) {
        names[i][0] = (char)('a' + i);
        types[i] = *BYTES(sizes[i]);
        puts[i] = GPUC_REQUEST(GPUC_PUT, .name = names[i], .type = &types[i],
                               .io = gpuc_io_stream(in, sizes[i]));
        gets[i] = GPUC_REQUEST(GPUC_GET, .name = names[i], .io = gpuc_io_stream(out, sizes[i]));
    }
    OK(CALL(GPUC_BATCH, .requests = puts, .n_requests = N));
    for (size_t i = 0; i < N; total += sizes[i++]) {
        OK(gpuc_get(conn, names[i], back, sizes[i]));
        CHECK(memcmp(back, bytes + total, sizes[i]) == 0);
        OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_GET, .name = names[i]), &values[i]));
    }

    OK(CALL(GPUC_BATCH, .requests = gets, .n_requests = N));
    for (size_t i = 0; i < N; i++)
        OK(gpuc_submit(conn,
                       &GPUC_REQUEST(GPUC_READ, .value = values[i]->values[0], .io = gets[i].io)));
    for (size_t i = 0; i < N; i++) {
        next_is(conn, GPUC_OK);
        gpuc_result_free(values[i]);
    }
    CHECK(pread(out, back, MIB, 0) == (ssize_t)(2 * total));
    CHECK(memcmp(back, bytes, total) == 0 && memcmp(back + total, bytes, total) == 0);
    close(in);
    close(out);
    free(bytes);
    free(back);
}

CASE(cpu_a_get_in_a_batch_whose_bytes_did_not_arrive_says_so)
{
    unsigned char *out = pattern_new(2 * MIB, 0);
    gpuc_mapping *mapping;

    put_pattern(conn, "v", 2 * MIB, 1);
    OK(gpuc_map(conn, "v", GPUC_MAP_WRITE, &mapping));

    gpuc_request requests[] = {
        GPUC_REQUEST(GPUC_GET, .name = "v", .io = gpuc_io_memory(out, 2 * MIB)),
        GPUC_REQUEST(GPUC_COMMIT, .mapping = mapping), /* It overtakes the get. */
        GPUC_REQUEST(GPUC_RM, .name = "absent"),
    };
    gpuc_result *result;

    for (size_t n = 2; n <= 3; n++) {
        EXPECT(n == 2 ? GPUC_E_CHANGED : GPUC_E_NOT_FOUND,
               gpuc_call(conn, &GPUC_REQUEST(GPUC_BATCH, .requests = requests, .n_requests = n),
                         &result));
        CHECK(result->n_results == 2 && result->failed_index == (n == 2 ? 0 : 2));
        CHECK(result->results[0]->status == GPUC_E_CHANGED && *result->results[0]->message);
        CHECK(result->results[1]->status == GPUC_OK);
        gpuc_result_free(result);
    }
    gpuc_unmap(mapping);
    free(out);
}

CASE(an_answer_that_has_arrived_is_neither_timed_out_nor_cancelled)
{
    gpuc_request create =
        GPUC_REQUEST(GPUC_CREATE, .name = "a", .type = BYTES(1), .timeout_ms = 500);
    gpuc_result *result;
    int fd;

    OK(gpuc_fd(conn, &fd));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_WAIT, .name = "a")));
    EXPECT(GPUC_E_PENDING, gpuc_next(conn, 0, &result));
    gpuc_cancel(conn);
    next_is(conn, GPUC_E_CANCELLED);

    OK(CALL(GPUC_STATS));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_STATS)));
    CHECK(poll(&(struct pollfd){ fd, POLLIN }, 1, -1) == 1);
    gpuc_cancel(conn);
    next_is(conn, GPUC_OK);

    gpuc_conn *other = connect_with(NULL);
    OK(gpuc_submit(conn, &create));
    OK(gpuc_call(other, &GPUC_REQUEST(GPUC_WAIT, .name = "a"), NULL));
    gpuc_close(other);
    usleep(600 * 1000);
    next_is(conn, GPUC_OK);
}

CASE(a_cancel_keeps_the_pinned_buffer_and_leaves_its_bytes_alone)
{
    unsigned char *expected = pattern_new(MIB, 2);
    gpuc_buffer *buffer;

    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_buffer_new(conn, MIB, &buffer));
    pattern_fill(buffer->data, MIB, 2);

    gpuc_io io = gpuc_io_memory(buffer->data, MIB);
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_WAIT, .name = "never")));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_GET, .name = "v", .io = io)));
    OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_RM, .name = "v")));
    gpuc_cancel(conn);
    for (int i = 0; i < 3; i++)
        next_is(conn, GPUC_E_CANCELLED);
    check_vector(conn, "v", MIB, 1);
    CHECK(memcmp(buffer->data, expected, MIB) == 0);
    CHECK(STATS("pinned", "used_bytes") >= MIB);
    gpuc_buffer_free(buffer);
    free(expected);
}

CASE(a_request_is_cancelled_by_the_id_that_ps_gives)
{
    gpuc_conn *other = connect_with(NULL);
    uint64_t id = 0;

    OK(gpuc_submit(other, &GPUC_REQUEST(GPUC_WAIT, .name = "never")));
    while (!id) {
        gpuc_result *result;

        OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_PS), &result));
        if (strstr(result->json, "\"never\""))
            id = strtoull(strstr(result->json, "\"id\":") + strlen("\"id\":"), NULL, 10);
        gpuc_result_free(result);
    }
    OK(CALL(GPUC_CANCEL, .id = id));
    next_is(other, GPUC_E_CANCELLED);
    EXPECT(GPUC_E_NOT_FOUND, CALL(GPUC_CANCEL, .id = id));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_CANCEL));
    gpuc_close(other);
}

/* As an event loop does: gpuc_next is called only when the descriptor says so, and never waits. */
static gpuc_result *next_by_poll(gpuc_conn *conn, int fd)
{
    gpuc_result *result = NULL;

    while (!result) {
        CHECK(poll(&(struct pollfd){ fd, POLLIN }, 1, -1) == 1);

        gpuc_status st = gpuc_next(conn, 0, &result);
        CHECK(st == GPUC_OK || st == GPUC_E_PENDING);
    }
    return result;
}

static void pipeline(gpuc_conn *conn)
{
    static const size_t sizes[] = { 10, 3 * MIB, 100 * KIB, 300 * KIB };
    unsigned char *bytes[64];
    gpuc_type types[64];
    int fd;

    OK(gpuc_fd(conn, &fd));
    for (unsigned i = 0; i < 64; i++) {
        size_t size = sizes[i / 2 % LENGTH(sizes)];

        types[i] = *BYTES(size);
        bytes[i] = pattern_new(size, i);
        OK(gpuc_submit(conn, &GPUC_REQUEST(i % 2 ? GPUC_GET : GPUC_PUT, .name = i == 9 ? "-" : "v",
                                           .type = i % 2 ? NULL : &types[i], .tag = &bytes[i],
                                           .io = gpuc_io_memory(bytes[i], size))));
    }
    EXPECT(GPUC_E_LIMIT, gpuc_submit(conn, &GPUC_REQUEST(GPUC_STATS)));
    for (unsigned i = 0; i < 64; i++) {
        gpuc_result *result = next_by_poll(conn, fd);

        CHECK(result->tag == &bytes[i] && result->status == (i == 9 ? GPUC_E_NOT_FOUND : GPUC_OK));
        CHECK(i % 2 == 0 || i == 9 || memcmp(bytes[i], bytes[i - 1], types[i].shape[0]) == 0);
        gpuc_result_free(result);
    }
    CHECK(poll(&(struct pollfd){ fd, POLLIN }, 1, 0) == 0);
    for (unsigned i = 0; i < 64; i++)
        free(bytes[i]);
}

CASE(pipelined_requests_take_effect_in_order_on_staging_threads)
{
    gpuc_conn *inline_only = connect_with(&GPUC_OPTIONS(.flags = GPUC_INLINE_ONLY));
    gpuc_conn *alone = connect_with(&GPUC_OPTIONS(.staging_threads = 1));

    pipeline(conn);
    pipeline(inline_only);
    pipeline(alone);
    gpuc_close(inline_only);
    gpuc_close(alone);
}

CASE(a_blocking_call_follows_those_pending)
{
    gpuc_result *result;
    gpuc_type type = *BYTES(1);

    for (int i = 0; i < 64; i++)
        OK(gpuc_submit(conn, &GPUC_REQUEST(GPUC_APPEND, .name = "v", .type = &type,
                                           .io = gpuc_io_memory("x", 1))));
    CHECK(rows_of(conn, "v") == 64);
    for (int i = 0; i < 64; i++)
        next_is(conn, GPUC_OK);
    EXPECT(GPUC_E_NOT_FOUND, gpuc_next(conn, GPUC_FOREVER, &result));
}

CASE(a_bad_request_is_refused_and_the_connection_lives)
{
    struct {
        gpuc_request known;
        uint64_t later;
    } newer = { GPUC_REQUEST(GPUC_STATS) };
    gpuc_request nested = GPUC_REQUEST(GPUC_WAIT, .name = "v");
    gpuc_binding huge = gpuc_bind_array("a", &GPUC_TYPE(GPUC_F64, 1L << 40, 1L << 40), "");
    char *program = calloc(17 * MIB + 1, 1);
    gpuc_result *held;

    CHECK(program);
    put_pattern(conn, "v", MIB, 1);
    OK(gpuc_call(conn, &GPUC_REQUEST(GPUC_EVAL, .program = "v + 0"), &held));

    EXPECT(GPUC_E_INVALID, gpuc_call(conn, &(gpuc_request){ .method = GPUC_STATS }, NULL));
    newer.known.struct_size = sizeof newer;
    OK(gpuc_call(conn, &newer.known, NULL));
    newer.later = 1;
    EXPECT(GPUC_E_UNSUPPORTED, gpuc_call(conn, &newer.known, NULL));
    EXPECT(GPUC_E_UNSUPPORTED, CALL((gpuc_method)1000));
    EXPECT(GPUC_E_UNSUPPORTED, CALL(GPUC_STATS, .flags = 1 << 20));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_STAT));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_STAT, .name = "v", .to = "w"));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_READ));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_COMMIT));
    EXPECT(GPUC_E_INVALID, gpuc_put(conn, "v", BYTES(1), NULL));
    EXPECT(GPUC_E_INVALID, gpuc_put(conn, "v", NULL, ""));
    EXPECT(GPUC_E_INVALID, gpuc_put(conn, "v\n", BYTES(1), ""));
    EXPECT(GPUC_E_RANGE, gpuc_put(conn, "v", &GPUC_TYPE(GPUC_F64, 1L << 40, 1L << 40), ""));
    EXPECT(GPUC_E_INVALID,
           CALL(GPUC_PUT, .name = "v", .type = BYTES(2), .io = gpuc_io_memory("", 1)));
    EXPECT(GPUC_E_INVALID, CALL(GPUC_BATCH, .requests = &nested, .n_requests = 1));
    EXPECT(GPUC_E_LIMIT, CALL(GPUC_BATCH, .requests = &nested, .n_requests = 65537));
    EXPECT(GPUC_E_RANGE, gpuc_eval(conn, "a", &huge, 1, NULL));
    EXPECT(GPUC_E_LIMIT, gpuc_eval(conn, memset(program, ' ', 17 * MIB), NULL, 0, NULL));

    /* A program's value lasts only as long as the socket. */
    OK(gpuc_read(conn, held->values[0], 0, program, MIB));
    check_vector(conn, "v", MIB, 1);
    gpuc_result_free(held);
    free(program);
}

CASE(cpu_a_prefix_maps_as_one_and_each_mapping_can_outlast_the_rest)
{
    static const char *const names[] = { "m/a", "m/b", "m/c" };
    gpuc_mappings *all;

    EXPECT(GPUC_E_NOT_FOUND, gpuc_map_prefix(conn, "m/", 0, &all));
    EXPECT(GPUC_E_INVALID, gpuc_map_prefix(conn, NULL, 0, &all));
    CHECK(!all);
    for (unsigned i = 0; i < LENGTH(names); i++)
        put_pattern(conn, names[i], 1000 + i, i);
    OK(gpuc_map_prefix(conn, "m/", GPUC_MAP_WRITE, &all));
    CHECK(all->n_items == LENGTH(names) && STATS("mappings") == 1);
    for (unsigned i = 0; i < LENGTH(names); i++) {
        unsigned char *expected = pattern_new(1000 + i, i);

        CHECK(strcmp(all->items[i]->suffix, names[i] + 2) == 0);
        CHECK(all->items[i]->info->size_bytes == 1000 + i);
        CHECK(memcmp(all->items[i]->data, expected, 1000 + i) == 0);
        free(expected);
    }

    gpuc_mapping *kept = all->items[1];
    all->items[1] = NULL;
    gpuc_unmap_all(all);
    pattern_fill(kept->data, 1001, 9);
    OK(gpuc_commit(conn, kept, GPUC_SAME_LENGTH));
    gpuc_unmap(kept);
    CHECK(STATS("mappings") == 0);

    OK(CALL(GPUC_MV_PREFIX, .prefix = "m/", .to = "n/"));
    check_vector(conn, "n/b", 1001, 9);
    check_vector(conn, "n/c", 1002, 2);
}
