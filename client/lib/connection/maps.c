/* The entry points that map vectors, and that unmap them. */
#include <stdlib.h>

#include "lib/connection/conn.h"
#include "lib/connection/hold.h"
#include "lib/mapping/mapping.h"

enum { MAX_TRIES = 4 }; /* To map the vectors that are not in a pack, before they change. */

static gpuc_status map_check(gpuc_conn *conn, const char *name, uint32_t flags)
{
    if (!name)
        return error_set(&conn->err, GPUC_E_INVALID, "the name is NULL");
    if (flags & ~(uint32_t)GPUC_MAP_WRITE)
        return error_set(&conn->err, GPUC_E_UNSUPPORTED, "gpuc_map has no such flag");
    return GPUC_OK;
}

static gpuc_status map_one(gpuc_conn *conn, const char *name, uint32_t flags, uint64_t if_version,
                           gpuc_mapping **mapping)
{
    struct attachment *attachment = NULL;
    struct request_result *result;

    gpuc_status st =
        conn_run(conn, &wire_methods[METHOD_MAP],
                 &GPUC_REQUEST(0, .flags = flags, .name = name, .if_version = if_version), &result);
    if (st == GPUC_OK)
        st = attachment_new(&attachment, &result->handout, &result->reply, name, flags, &conn->err);
    if (st == GPUC_OK)
        st = mapping_new(mapping, attachment, result->public.info, name, NULL, &conn->err);
    attachment_unref(attachment);
    result_free(result);
    return st;
}

gpuc_status gpuc_map(gpuc_conn *conn, const char *name, uint32_t flags, gpuc_mapping **mapping)
{
    *mapping = NULL;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    gpuc_status st = map_check(conn, name, flags);
    return conn_leave(conn, st == GPUC_OK ? map_one(conn, name, flags, 0, mapping) : st);
}

void gpuc_unmap(gpuc_mapping *mapping)
{
    if (mapping)
        conn_free_handout(&CONTAINER_OF(mapping, struct vector_mapping, public)->handout);
}

/* The vectors of a prefix */

/* A name or a prefix without its "~user/", which the daemon may spell in another way. */
static const char *without_user(const char *name)
{
    if (name[0] != '~')
        return name;
    name += strcspn(name, "/");
    return name + (name[0] == '/');
}

/* Map each vector of a reply to `map_prefix`: in the pack if it has an offset, else by itself. */
static gpuc_status mappings_fill(gpuc_conn *conn, gpuc_mappings *all, struct request_result *result,
                                 const char *prefix, uint32_t flags)
{
    const msgpack_object *infos = object_get(result->reply.result, "vectors")->via.array.ptr;
    struct attachment *pack = NULL;
    gpuc_status st = GPUC_OK;

    if (object_get(result->reply.result, "mapping"))
        st = attachment_new(&pack, &result->handout, &result->reply, prefix, flags, &conn->err);
    for (size_t i = 0; st == GPUC_OK && i < all->n_items; i++) {
        const gpuc_info *info = result->public.vectors[i];
        const msgpack_object *offset = object_get(&infos[i], "offset");

        st = pack && offset
                 ? mapping_new(&all->items[i], pack, info, info->name, offset, &conn->err)
                 : map_one(conn, info->name, flags, info->version, &all->items[i]);
        if (st == GPUC_OK) {
            const char *name = without_user(all->items[i]->suffix);

            all->items[i]->suffix = name + strnlen(name, strlen(without_user(prefix)));
        }
    }
    attachment_unref(pack);
    return st;
}

static gpuc_status map_all(gpuc_conn *conn, const char *prefix, uint32_t flags, gpuc_mappings **out)
{
    struct request_result *result;
    gpuc_mappings *all = NULL;
    uint64_t lease = 0;

    gpuc_status st = conn_run(conn, &wire_methods[METHOD_MAP_PREFIX],
                              &GPUC_REQUEST(0, .flags = flags, .prefix = prefix), &result);
    conn_take_own_versions(conn);
    if (st == GPUC_OK &&
        !(all = calloc(1, sizeof *all + result->public.n_vectors * sizeof(gpuc_mapping *))))
        st = error_no_memory(&conn->err);
    if (st == GPUC_OK) {
        *all = (gpuc_mappings){ (gpuc_mapping **)(all + 1), result->public.n_vectors };
        st = mappings_fill(conn, all, result, prefix, flags);
    } else if (result && object_u64(object_get(result->reply.result, "mapping"), &lease)) {
        handout_release(&result->handout, lease);
    }
    result_free(result);
    if (st == GPUC_OK) {
        *out = all;
        return GPUC_OK;
    }
    for (size_t i = 0; all && i < all->n_items && all->items[i]; i++)
        handout_free(&CONTAINER_OF(all->items[i], struct vector_mapping, public)->handout);
    free(all);
    return st;
}

gpuc_status gpuc_map_prefix(gpuc_conn *conn, const char *prefix, uint32_t flags,
                            gpuc_mappings **mappings)
{
    *mappings = NULL;
    if (!conn_enter(conn))
        return GPUC_E_INVALID;

    gpuc_status st = map_check(conn, prefix, flags);
    if (st == GPUC_OK)
        st = map_all(conn, prefix, flags, mappings);
    for (int n_tries = 1; st == GPUC_E_VERSION && n_tries < MAX_TRIES; n_tries++)
        st = map_all(conn, prefix, flags, mappings);
    return conn_leave(conn, st);
}

void gpuc_unmap_all(gpuc_mappings *mappings)
{
    for (size_t i = 0; mappings && i < mappings->n_items; i++)
        gpuc_unmap(mappings->items[i]);
    free(mappings);
}
