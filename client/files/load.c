/*
 * gpuc_file_load: a safetensors or .npz file, or all the shards of a model, in one commit. The
 * connection's thread.
 *
 * Every header is read and checked first, which yields one put for each tensor, and the size of the
 * whole to ask the daemon about. The files stay open, and the puts read the elements straight from
 * them. They go as one atomic batch if one message holds them. Otherwise they are prepared, in many
 * batches, and then published.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/archive.h"
#include "files/device_room.h"
#include "files/file.h"
#include "files/io/hint.h"
#include "files/io/path.h"
#include "files/message_room.h"
#include "files/npz.h"
#include "lib/connection/hold.h"
#include "wire/text.h"
#include "wire/type.h"

/* One safetensors file. A model that is not sharded has one. */
struct shard {
    struct shard *next;
    struct input in;
    struct safetensors contents;
};

struct load {
    const gpuc_file *file;
    struct error *err;
    struct shard *shards;
    json_t *weight_map; /* From the index, if any: the tensors that are still to be found. */
    gpuc_request *puts; /* These own their names, and with them their groups. */
    size_t n_puts;
    uint64_t done_bytes, total_bytes;
};

static gpuc_status add_put(struct load *load, const struct shard *shard,
                           const struct tensor *tensor)
{
    const gpuc_file *file = load->file;
    bool own_mode = file->mode || (file->flags & GPUC_SET_MODE);
    const char *group = file->group ? file->group : tensor->group;
    char *name;

    /* Otherwise a downloaded file, loaded by root, could replace any user's vectors. */
    if (tensor->name[0] == '~' && !file->prefix[0] && !(file->flags & GPUC_ALL_USERS))
        return error_set(load->err, GPUC_E_DENIED,
                         "tensor '%.255s' names a user's vector; allow that with %s", tensor->name,
                         hint(file, HINT_ALL_USERS));
    if (asprintf(&name, "%s%s%c%s", file->prefix, tensor->name, 0, group ? group : "") < 0)
        return error_no_memory(load->err);

    load->total_bytes += type_bytes(&tensor->type);
    load->puts[load->n_puts++] = GPUC_REQUEST(
        GPUC_PUT,
        .flags = (file->flags & FILE_REQUEST_FLAGS) | (tensor->has_mode ? GPUC_SET_MODE : 0),
        .name = name, .type = &tensor->type,
        .io = gpuc_io_file(shard->in.fd, tensor->offset_bytes, type_bytes(&tensor->type)),
        .group = group ? name + strlen(name) + 1 : NULL,
        .mode = own_mode ? file->mode : tensor->mode, .ttl_ms = file->ttl_ms);
    return GPUC_OK;
}

/* They are not even checked, so they may be of any type. */
static void drop_unwanted(const struct load *load, json_t *by_name)
{
    const char *name;
    json_t *entry;
    void *next;

    json_object_foreach_safe(by_name, next, name, entry)
        if (!tensor_is_wanted(load->file, name))
            json_object_del(by_name, name);
}

static gpuc_status read_shard(gpuc_conn *conn, const struct load *load, struct shard *shard)
{
    gpuc_status st = input_peek(&shard->in, sizeof(uint64_t), load->err);

    if (st == GPUC_OK && zip_starts(&shard->in))
        return npz_read(&shard->contents, &shard->in, load->file, load->err);
    if (st == GPUC_OK)
        st = safetensors_read_header(&shard->contents, &shard->in, load->err);
    drop_unwanted(load, shard->contents.header);
    if (st == GPUC_OK && !shard->in.regular)
        st = device_room_check_many(conn, load->file, safetensors_declared_bytes(&shard->contents));
    return st == GPUC_OK ? safetensors_read_tensors(&shard->contents, &shard->in, load->err) : st;
}

/*
 * `shard_name` is what the index calls the file, or NULL if there is no index. Only then is there a
 * `conn`, since the file is then the whole load, and can be refused before a pipe is spooled.
 */
static gpuc_status add_shard(gpuc_conn *conn, struct load *load, const char *path,
                             const char *shard_name)
{
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard)
        return error_no_memory(load->err);
    shard->next = load->shards;
    load->shards = shard;

    gpuc_status st = input_open(&shard->in, path, load->file->fd, load->err);
    if (st != GPUC_OK || (st = read_shard(conn, load, shard)) != GPUC_OK)
        return st;

    const struct safetensors *contents = &shard->contents;
    gpuc_request *puts =
        reallocarray(load->puts, load->n_puts + contents->n_tensors + 1, sizeof *puts);
    if (!puts)
        return error_no_memory(load->err);
    load->puts = puts;
    for (size_t i = 0; st == GPUC_OK && i < contents->n_tensors; i++) {
        const struct tensor *tensor = &contents->tensors[i];
        const char *place = json_string_value(json_object_get(load->weight_map, tensor->name));

        /* With an index, take only the tensors that it places in this shard, and cross them off. */
        if (shard_name && (!place || strcmp(place, shard_name) != 0))
            continue;
        json_object_del(load->weight_map, tensor->name);
        st = add_put(load, shard, tensor);
    }
    safetensors_drop_names(&shard->contents); /* They take far more memory than the puts do. */
    return st;
}

static gpuc_status add_indexed_shards(struct load *load, const char *index_path)
{
    bool is_saved;
    struct input in;
    gpuc_status st = input_open(&in, index_path, -1, load->err);

    if (st == GPUC_OK)
        st = safetensors_read_index(&load->weight_map, &is_saved, &in, load->err);
    drop_unwanted(load, load->weight_map);
    input_close(&in);

    /* Add the shard of the first tensor left. That frees its entry, so keep both of its names. */
    while (st == GPUC_OK && json_object_size(load->weight_map)) {
        void *first = json_object_iter(load->weight_map);
        json_t *shard = json_incref(json_object_iter_value(first));
        const char *name = json_string_value(shard);
        char *tensor = strdup(json_object_iter_key(first));
        char *path = path_beside(index_path, name);

        st = tensor && path ? add_shard(NULL, load, path, name) : error_no_memory(load->err);
        if (st == GPUC_OK && json_object_get(load->weight_map, tensor))
            st = error_set(load->err, GPUC_E_FORMAT, "it lacks tensor '%.255s'", tensor);
        file_blame(&GPUC_FILE(.path = name), st, load->err);
        free(path);
        free(tensor);
        json_decref(shard);
    }
    return st;
}

/* Turn the progress of one batch into that of the whole load. */
static void report_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    const struct load *load = context;

    (void)total_bytes;
    if (load->file->progress)
        load->file->progress(load->file->tag, load->done_bytes + done_bytes, load->total_bytes);
}

static gpuc_status send_batch(gpuc_conn *conn, struct load *load, const gpuc_request *puts,
                              size_t n_puts, uint32_t flags)
{
    gpuc_result *result = NULL;
    gpuc_status st =
        gpuc_call(conn,
                  &GPUC_REQUEST(GPUC_BATCH, .flags = flags, .requests = puts, .n_requests = n_puts,
                                .progress = report_progress, .tag = load),
                  &result);

    if (st != GPUC_OK && result && result->failed_index < n_puts)
        error_format(load->err, "cannot load '%.300s': %s", puts[result->failed_index].name,
                     load->err->message);
    if (st == GPUC_E_NO_MEMORY || st == GPUC_E_QUOTA)
        error_format(load->err, "%s (the whole load needs %s)", load->err->message,
                     size_text(load->total_bytes).text);
    gpuc_result_free(result);
    for (size_t i = 0; i < n_puts; i++)
        load->done_bytes += puts[i].io.size_bytes;
    return file_blame_io(load->file, st, load->err);
}

/* How many puts, from number `first` on, one batch takes. */
static gpuc_status count_batch(const struct load *load, size_t first, size_t *n_puts)
{
    struct message_room room = { 0 };
    gpuc_status st = GPUC_OK;
    bool fits = true;

    for (*n_puts = 0; st == GPUC_OK && fits && first + *n_puts < load->n_puts;) {
        const gpuc_request *put = &load->puts[first + *n_puts];

        st = message_room_add(&room, put->type, put->group, 2, &fits, load->err);
        *n_puts += fits || !*n_puts;
    }
    return st;
}

static gpuc_status prepare_and_publish(gpuc_conn *conn, struct load *load)
{
    gpuc_status st = GPUC_OK;

    for (size_t i = 0; i < load->n_puts; i++)
        load->puts[i].method = GPUC_PREPARE;
    for (size_t at = 0, n; st == GPUC_OK && at < load->n_puts; at += n)
        if ((st = count_batch(load, at, &n)) == GPUC_OK)
            st = send_batch(conn, load, load->puts + at, n, 0);
    if (st == GPUC_OK)
        return gpuc_call(conn, &GPUC_REQUEST(GPUC_PUBLISH, .count = load->n_puts), NULL);

    struct error cause = *load->err;
    if (conn_is_connected(conn))
        gpuc_call(conn, &GPUC_REQUEST(GPUC_PUBLISH), NULL);
    *load->err = cause;
    return st;
}

static gpuc_status commit(gpuc_conn *conn, struct load *load)
{
    size_t n_first;

    gpuc_status st = count_batch(load, 0, &n_first);
    if (st == GPUC_OK && n_first < load->n_puts) {
        /* This drops any that were prepared before. Release 0.1.0 has only the atomic batch. */
        st = gpuc_call(conn, &GPUC_REQUEST(GPUC_PUBLISH), NULL);
        if (st != GPUC_E_UNSUPPORTED)
            return st == GPUC_OK ? prepare_and_publish(conn, load) : st;
        st = GPUC_OK;
    }
    return st == GPUC_OK ? send_batch(conn, load, load->puts, load->n_puts, GPUC_ATOMIC) : st;
}

static void load_deinit(struct load *load)
{
    for (size_t i = 0; i < load->n_puts; i++)
        free((void *)load->puts[i].name);
    free(load->puts);
    json_decref(load->weight_map);
    for (struct shard *shard; (shard = load->shards); free(shard)) {
        load->shards = shard->next;
        safetensors_deinit(&shard->contents);
        input_close(&shard->in);
    }
}

gpuc_status gpuc_file_load(gpuc_conn *conn, const gpuc_file *given)
{
    if (!conn_hold(conn))
        return GPUC_E_INVALID;

    gpuc_file file;
    struct load load = { &file, conn_error(conn) };
    gpuc_status st =
        file_adopt(&file, given, __func__, FILE_SHARING | FILE_NAMES | FILE_ONLY, load.err);
    if (st != GPUC_OK)
        return conn_unhold(conn, st);

    char *found;
    st = archive_find(file.path, &found, load.err);
    if (st == GPUC_OK && path_has_extension(found, ".json"))
        st = add_indexed_shards(&load, found);
    else if (st == GPUC_OK)
        st = add_shard(conn, &load, found ? found : file.path, NULL);
    free(found);
    if (st == GPUC_OK && file.only && !load.n_puts)
        st = error_set(load.err, GPUC_E_NOT_FOUND, "no tensor's name matches '%.255s'", file.only);
    if (st == GPUC_OK)
        st = device_room_check_many(conn, &file, load.total_bytes);
    if (file_blame(&file, st, load.err) == GPUC_OK && load.n_puts)
        st = commit(conn, &load);
    load_deinit(&load);
    return conn_unhold(conn, st);
}
