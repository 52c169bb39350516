#include "files/selection.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "files/io/hint.h"
#include "files/message_room.h"
#include "lib/connection/hold.h"
#include "wire/limits.h"
#include "wire/type.h"

const char *selected_name(const struct selection *selection, const struct selected *vector)
{
    return vector->name + strlen(selection->file->prefix);
}

gpuc_status selected_describe_damage(const struct selected *vector, struct error *err)
{
    if (vector->state == GPUC_STATE_LOST)
        return error_set(err, GPUC_E_LOST, "'%s' is lost: its memory did not survive a restart",
                         vector->name);
    return error_set(err, GPUC_E_TORN, "'%s' is torn: a write in place did not finish",
                     vector->name);
}

static gpuc_status selection_add(struct selection *selection, const char *name,
                                 const gpuc_info *info, const gpuc_value *value)
{
    if (selection->n_vectors == selection->capacity) {
        size_t capacity = 2 * selection->capacity + 64;
        struct selected *vectors = reallocarray(selection->vectors, capacity, sizeof *vectors);
        if (!vectors)
            return error_no_memory(selection->err);
        selection->vectors = vectors;
        selection->capacity = capacity;
    }

    struct selected vector = { .version = info->version,
                               .mode = info->mode,
                               .state = info->state,
                               .value = value,
                               .name = malloc(strlen(name) + strlen(info->group) + 2) };
    if (!vector.name || !type_copy(&vector.type, &info->type)) {
        free(vector.name);
        return error_no_memory(selection->err);
    }

    char *group = stpcpy(vector.name, name) + 1;
    vector.group = memcpy(group, info->group, strlen(info->group) + 1);
    selection->vectors[selection->n_vectors++] = vector;
    return GPUC_OK;
}

static void selected_free_all(struct selected *vectors, size_t n_vectors)
{
    for (size_t i = 0; i < n_vectors; i++) {
        type_deinit(&vectors[i].type);
        free(vectors[i].name);
    }
    free(vectors);
}

/* The length of the "~user/" that `name` starts with, or 0. */
static int user_length(const char *name)
{
    const char *slash = name[0] == '~' ? strchr(name, '/') : NULL;

    return slash ? (int)(slash + 1 - name) : 0;
}

static gpuc_status add_listed(struct selection *selection, const char *prefix)
{
    gpuc_request ls = GPUC_REQUEST(GPUC_LS, .flags = selection->has_snapshot ? GPUC_IN_SNAPSHOT : 0,
                                   .prefix = prefix);
    int user_bytes = user_length(prefix);
    gpuc_status st = GPUC_OK;

    for (bool more = true; st == GPUC_OK && more;) {
        gpuc_result *page = NULL;

        ls.after = selection->n_vectors ? selection->vectors[selection->n_vectors - 1].name : NULL;
        st = gpuc_call(selection->conn, &ls, &page);
        for (size_t i = 0; st == GPUC_OK && i < page->n_vectors; i++) {
            const char *listed = page->vectors[i]->name;
            char name[4 * WIRE_NAME_BYTES];

            /* ls may spell "~user/" otherwise than the prefix does, and omits the caller's own. */
            snprintf(name, sizeof name, "%.*s%s", user_bytes, prefix,
                     listed + (user_bytes ? user_length(listed) : 0));
            st = selection_add(selection, name, page->vectors[i], NULL);
        }
        more = st == GPUC_OK && page->more;
        gpuc_result_free(page);
    }
    return st;
}

/* One batch that asks for the value of each of `names`, or if that is NULL of each of `vectors`. */
static gpuc_status ask_for_values(struct selection *selection, const char *const *names,
                                  const struct selected *vectors, size_t n, gpuc_result **values)
{
    gpuc_request *gets = calloc(n, sizeof *gets);

    *values = NULL;
    if (!gets)
        return error_no_memory(selection->err);
    for (size_t i = 0; i < n; i++)
        gets[i] =
            GPUC_REQUEST(selection->has_snapshot ? GPUC_RECALL : GPUC_GET,
                         .name = names ? names[i] : vectors[i].name,
                         .if_version = !names && selection->has_snapshot ? vectors[i].version : 0);

    gpuc_status st = gpuc_call(
        selection->conn, &GPUC_REQUEST(GPUC_BATCH, .requests = gets, .n_requests = n), values);
    free(gets);
    return st;
}

size_t selection_count_fetch(const struct selected *vectors, size_t n_left)
{
    uint64_t size_bytes = 0;
    size_t n = 0;

    while (n < min_u64(n_left, SELECTION_FETCH_VECTORS) && size_bytes < WIRE_INLINE_BYTES / 2)
        size_bytes += type_bytes(&vectors[n++].type);
    return n;
}

gpuc_status selection_fetch(struct selection *selection, const struct selected *vectors, size_t n,
                            gpuc_result **values)
{
    *values = NULL;
    if (!selection->has_snapshot)
        return GPUC_OK;

    gpuc_status st = ask_for_values(selection, NULL, vectors, n, values);
    if (st != GPUC_E_VERSION && st != GPUC_E_NOT_FOUND)
        return st;
    return error_set(selection->err, GPUC_E_CHANGED,
                     "the connection was lost during the %s, and %s", selection->purpose,
                     selection->err->message);
}

static gpuc_status add_named(struct selection *selection, const char *const *names, size_t n_names)
{
    gpuc_status st = GPUC_OK;

    for (size_t at = 0, n; st == GPUC_OK && at < n_names; at += n) {
        gpuc_result *got;

        n = min_u64(n_names - at, SELECTION_FETCH_VECTORS);
        st = ask_for_values(selection, names + at, NULL, n, &got);
        for (size_t i = 0; st == GPUC_OK && i < n; i++)
            st = selection_add(selection, names[at + i], got->results[i]->info, NULL);
        gpuc_result_free(got);
    }
    return st;
}

/* With no snapshot, select afresh what one batch of gets finds under the names or those listed. */
static gpuc_status add_held(struct selection *selection, const char *const *names, size_t n_names)
{
    struct selected *listed = selection->vectors;
    size_t n_listed = selection->n_vectors, n = names ? n_names : n_listed;

    if (n > MESSAGE_MAX_PUTS)
        return error_set(selection->err, GPUC_E_LIMIT,
                         "this daemon saves at most %d vectors; upgrade it, or save them in parts",
                         MESSAGE_MAX_PUTS);
    selection->vectors = NULL;
    selection->n_vectors = selection->capacity = 0;

    gpuc_status st = n ? ask_for_values(selection, names, listed, n, &selection->held) : GPUC_OK;
    for (size_t i = 0; st == GPUC_OK && i < n; i++)
        st = selection_add(selection, names ? names[i] : listed[i].name,
                           selection->held->results[i]->info,
                           selection->held->results[i]->values[0]);
    selected_free_all(listed, n_listed);
    return st;
}

static int selected_compare(const void *a, const void *b)
{
    const struct selected *x = a, *y = b;
    int order = (x->state != GPUC_STATE_OK) - (y->state != GPUC_STATE_OK);

    return order ? order : strcmp(x->name, y->name);
}

static gpuc_status check_prefix(const struct selection *selection, const char *name)
{
    const char *prefix = selection->file->prefix;

    if (name && strncmp(name, prefix, strlen(prefix)) == 0)
        return GPUC_OK;
    return error_set(selection->err, GPUC_E_INVALID, "'%.300s' does not start with the prefix",
                     name ? name : "");
}

static gpuc_status selection_sort(struct selection *selection)
{
    struct selected *vectors = selection->vectors;

    /* A save just after a reboot must not replace the last good file with an empty one. */
    if (!selection->n_vectors)
        return error_set(selection->err, GPUC_E_NOT_FOUND, "there is no vector to %s",
                         selection->purpose);

    qsort(vectors, selection->n_vectors, sizeof *vectors, selected_compare);
    for (size_t i = 0; i < selection->n_vectors; i++) {
        if (check_prefix(selection, vectors[i].name) != GPUC_OK)
            return GPUC_E_INVALID;
        if (i && strcmp(vectors[i - 1].name, vectors[i].name) == 0)
            return error_set(selection->err, GPUC_E_INVALID, "'%s' is named twice",
                             selected_name(selection, &vectors[i]));
        selection->n_whole += vectors[i].state == GPUC_STATE_OK;
    }
    return GPUC_OK;
}

gpuc_status selection_take(struct selection *selection, gpuc_conn *conn, const gpuc_file *file,
                           const char *const *names, size_t n_names, const char *purpose)
{
    const char *prefix = file->flags & GPUC_ALL_USERS ? "~" : file->prefix;

    *selection = (struct selection){ conn, conn_error(conn), file, purpose };
    if (n_names && !names)
        return error_set(selection->err, GPUC_E_INVALID, "'names' is NULL");
    if (names && !n_names)
        return error_set(selection->err, GPUC_E_INVALID, "there are no names to %s; NULL takes all",
                         purpose);
    if ((file->flags & GPUC_ALL_USERS) && (n_names || file->prefix[0]))
        return error_set(selection->err, GPUC_E_INVALID, "%s takes no names and no prefix",
                         hint(file, HINT_ALL_USERS));

    for (size_t i = 0; i < n_names; i++)
        if (check_prefix(selection, names[i]) != GPUC_OK)
            return GPUC_E_INVALID;

    gpuc_status st = gpuc_call(conn,
                               &GPUC_REQUEST(GPUC_SNAPSHOT, .prefix = names ? NULL : prefix,
                                             .names = names, .n_names = n_names),
                               NULL);
    if (st != GPUC_OK && st != GPUC_E_UNSUPPORTED)
        return st;

    conn_take_own_versions(conn);
    selection->has_snapshot = st == GPUC_OK;
    st = names ? GPUC_OK : add_listed(selection, prefix);
    if (st == GPUC_OK && !selection->has_snapshot)
        st = add_held(selection, names, n_names);
    else if (st == GPUC_OK && names)
        st = add_named(selection, names, n_names);
    return st == GPUC_OK ? selection_sort(selection) : st;
}

void selection_deinit(struct selection *selection)
{
    struct error outcome = *selection->err;

    /* If the socket has closed, the snapshot has gone, and there may be no daemon to wait for. */
    if (selection->has_snapshot && conn_is_connected(selection->conn))
        gpuc_call(selection->conn, &GPUC_REQUEST(GPUC_SNAPSHOT), NULL);
    *selection->err = outcome;
    selected_free_all(selection->vectors, selection->n_vectors);
    gpuc_result_free(selection->held);
}
