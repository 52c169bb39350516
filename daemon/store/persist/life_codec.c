#include "store/persist/life_codec.h"

#include "store/persist/journal.h"

static void pack_unless_zero(struct pack_map *entry, const char *key, uint64_t number)
{
    if (number)
        pack_u64(pack_key(entry, key), number);
}

void life_pack(struct pack_map *entry, const struct life *life)
{
    pack_unless_zero(entry, "created", life->created_us);
    pack_unless_zero(entry, "modified", life->modified_us);
    pack_unless_zero(entry, "ttl_ms", life->ttl_ms);
    if (life->is_resident)
        pack_bool(pack_key(entry, "resident"), true);
    if (life->creator) {
        pack_array(pack_key(entry, "creator"), 3);
        pack_u64(entry->pack, life->creator->uid);
        pack_u64(entry->pack, (uint64_t)life->creator->pid);
        pack_str(entry->pack, life->creator->command);
    }
    if (life->lifeline) {
        pack_array(pack_key(entry, "lifeline"), 2);
        pack_u64(entry->pack, life->lifeline->id.uid);
        pack_u64(entry->pack, life->lifeline->id.token);
    }
}

static bool unpack_if_present(const msgpack_object *entry, const char *key, uint64_t *number)
{
    const msgpack_object *value = object_get(entry, key);

    return !value || object_u64(value, number);
}

/* An array of `n_items` that starts with a uid and a number. */
static bool unpack_user_and_number(const msgpack_object *array, size_t n_items, uid_t *uid,
                                   uint64_t *number)
{
    uint64_t wide_uid;

    if (!object_is(array, MSGPACK_OBJECT_ARRAY) || array->via.array.size != n_items ||
        !object_u64(&array->via.array.ptr[0], &wide_uid) || wide_uid > UINT32_MAX)
        return false;
    *uid = (uid_t)wide_uid;
    return object_u64(&array->via.array.ptr[1], number);
}

static gpuc_status creator_unpack(struct creator **latest, const msgpack_object *array,
                                  struct error *err)
{
    char command[CREATOR_COMMAND_BYTES + 1];
    uint64_t pid;
    uid_t uid;

    if (!unpack_user_and_number(array, 3, &uid, &pid) || pid > INT32_MAX ||
        !object_text(&array->via.array.ptr[2], command, sizeof command))
        return journal_damaged(err, "an entry's creator is malformed");
    if (*latest && (*latest)->uid == uid && (*latest)->pid == (pid_t)pid &&
        strcmp((*latest)->command, command) == 0)
        return GPUC_OK;

    creator_unref(*latest);
    *latest = creator_new(uid, (pid_t)pid, command);
    return *latest ? GPUC_OK : error_no_memory(err);
}

gpuc_status life_unpack(struct life *life, struct lifeline_key *lifeline, struct creator **latest,
                        const msgpack_object *entry, struct error *err)
{
    const msgpack_object *creator = object_get(entry, "creator");
    const msgpack_object *id = object_get(entry, "lifeline");

    life->is_resident = object_get(entry, "resident") != NULL;
    lifeline->given = id != NULL;
    if (!unpack_if_present(entry, "created", &life->created_us) ||
        !unpack_if_present(entry, "modified", &life->modified_us) ||
        !unpack_if_present(entry, "ttl_ms", &life->ttl_ms) || life->ttl_ms > LIFE_MAX_TTL_MS ||
        (id && !unpack_user_and_number(id, 2, &lifeline->id.uid, &lifeline->id.token)))
        return journal_damaged(err, "an entry's lifetime is malformed");
    if (!creator)
        return GPUC_OK;

    gpuc_status st = creator_unpack(latest, creator, err);
    life->creator = st == GPUC_OK ? creator_ref(*latest) : NULL;
    return st;
}
