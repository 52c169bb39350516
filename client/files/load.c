/*
 * gpuc_file_load: a safetensors file, or all the shards of a model, in one commit. The connection's
 * thread.
 *
 * Every header is read and checked first, which yields one put for each tensor. The files stay
 * open, and the puts go as one atomic batch that reads the elements straight from them.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/file.h"
#include "files/io/hint.h"
#include "files/io/path.h"
#include "files/safetensors/safetensors.h"
#include "lib/connection/hold.h"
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
    gpuc_request *puts; /* These own their names. */
    size_t n_puts;
};

static gpuc_status add_put(struct load *load, const struct shard *shard,
                           const struct tensor *tensor)
{
    const gpuc_file *file = load->file;
    bool own_mode = file->mode || (file->flags & GPUC_SET_MODE);
    char *name;

    /* Otherwise a downloaded file, loaded by root, could replace any user's vectors. */
    if (tensor->name[0] == '~' && !file->prefix[0] && !(file->flags & GPUC_ALL_USERS))
        return error_set(load->err, GPUC_E_DENIED,
                         "tensor '%.255s' names a user's vector; allow that with %s", tensor->name,
                         hint(file, HINT_ALL_USERS));
    if (asprintf(&name, "%s%s", file->prefix, tensor->name) < 0)
        return error_no_memory(load->err);

    load->puts[load->n_puts++] = GPUC_REQUEST(
        GPUC_PUT,
        .flags = (file->flags & FILE_REQUEST_FLAGS) | (tensor->has_mode ? GPUC_SET_MODE : 0),
        .name = name, .type = &tensor->type,
        .io = gpuc_io_file(shard->in.fd, tensor->offset_bytes, type_bytes(&tensor->type)),
        .group = file->group ? file->group : tensor->group,
        .mode = own_mode ? file->mode : tensor->mode, .ttl_ms = file->ttl_ms);
    return GPUC_OK;
}

/* `shard_name` is what the index calls the file, or NULL if there is no index. */
static gpuc_status add_shard(struct load *load, const char *path, const char *shard_name)
{
    struct shard *shard = calloc(1, sizeof *shard);
    if (!shard)
        return error_no_memory(load->err);
    shard->next = load->shards;
    load->shards = shard;

    gpuc_status st = input_open(&shard->in, path, load->file->fd, load->err);
    if (st != GPUC_OK ||
        (st = safetensors_read(&shard->contents, &shard->in, load->err)) != GPUC_OK)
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
    return st;
}

static gpuc_status add_indexed_shards(struct load *load)
{
    struct input in;
    gpuc_status st = input_open(&in, load->file->path, -1, load->err);

    if (st == GPUC_OK)
        st = safetensors_read_index(&load->weight_map, &in, load->err);
    input_close(&in);

    /* Add the shard of the first tensor left. That frees its entry, so keep both of its names. */
    while (st == GPUC_OK && json_object_size(load->weight_map)) {
        void *first = json_object_iter(load->weight_map);
        json_t *shard = json_incref(json_object_iter_value(first));
        const char *name = json_string_value(shard);
        char *tensor = strdup(json_object_iter_key(first));
        char *path = path_beside(load->file->path, name);

        st = tensor && path ? add_shard(load, path, name) : error_no_memory(load->err);
        if (st == GPUC_OK && json_object_get(load->weight_map, tensor))
            st = error_set(load->err, GPUC_E_FORMAT, "it lacks tensor '%.255s'", tensor);
        file_blame(&GPUC_FILE(.path = name), st, load->err);
        free(path);
        free(tensor);
        json_decref(shard);
    }
    return st;
}

static gpuc_status commit(gpuc_conn *conn, const struct load *load)
{
    gpuc_result *result = NULL;
    gpuc_status st =
        gpuc_call(conn,
                  &GPUC_REQUEST(GPUC_BATCH, .flags = GPUC_ATOMIC, .requests = load->puts,
                                .n_requests = load->n_puts, .progress = load->file->progress,
                                .tag = load->file->tag),
                  &result);

    if (st != GPUC_OK && result && result->failed_index < load->n_puts)
        error_format(load->err, "cannot load '%.300s': %s", load->puts[result->failed_index].name,
                     load->err->message);
    gpuc_result_free(result);
    return file_blame_io(load->file, st, load->err);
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
    gpuc_status st = file_adopt(&file, given, __func__, FILE_SHARING | FILE_NAMES, load.err);
    if (st != GPUC_OK)
        return conn_unhold(conn, st);

    st = path_has_extension(file.path, ".json") ? add_indexed_shards(&load)
                                                : add_shard(&load, file.path, NULL);
    if (file_blame(&file, st, load.err) == GPUC_OK && load.n_puts)
        st = commit(conn, &load);
    load_deinit(&load);
    return conn_unhold(conn, st);
}
