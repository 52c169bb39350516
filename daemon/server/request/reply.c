#include "server/request/reply.h"

#include "wire/limits.h"
#include "wire/type_codec.h"

static void reply_begin(struct pack *reply, uint32_t id)
{
    pack_array(reply, 4);
    pack_u64(reply, WIRE_REPLY);
    pack_u64(reply, id);
}

void reply_begin_result(struct pack *reply, uint32_t id)
{
    reply_begin(reply, id);
    pack_nil(reply);
}

struct pack_map reply_begin_error(struct pack *reply, uint32_t id, const struct error *err)
{
    reply_begin(reply, id);

    struct pack_map map = pack_map(reply);
    pack_u64(pack_key(&map, "code"), err->code);
    pack_str(pack_key(&map, "name"), status_name(err->code));
    pack_str(pack_key(&map, "message"), err->message);
    return map;
}

void reply_type(struct pack_map *map, const struct request *request, const gpuc_type *type)
{
    type_pack(map, type, DTYPES_ALWAYS_KNOWN | request->task->caller->dtypes);
    pack_u64(pack_key(map, "bytes"), type_bytes(type));
}

/* Waits for the names that the info of a vector shows. True if it had to. */
static bool await_names(struct request *request, uid_t uid, gid_t gid)
{
    struct accounts *accounts = &request->state->accounts;
    bool waited = accounts_await_name(accounts, request->task, ACCOUNT_USER, uid);

    return accounts_await_name(accounts, request->task, ACCOUNT_GROUP, gid) || waited;
}

void reply_prepare_vector(struct request *request, const struct params *params)
{
    const struct vector *vector = store_find(task_store(request->task), &params->name);
    const struct credentials *who = &request->task->caller->who;

    if (vector || who->privileged || who->uid == params->name.uid)
        await_names(request, params->name.uid,
                    (gid_t)maybe_or(params->gid, vector ? vector->gid : who->gid));
}

/* The time is nil for a vector from a catalog that did not record it. */
static void pack_time(struct pack_map *map, const char *key, uint64_t time_us)
{
    if (time_us)
        pack_u64(pack_key(map, key), time_us);
    else
        pack_nil(pack_key(map, key));
}

static void pack_details(struct pack_map *map, const struct credentials *who,
                         const struct vector *vector)
{
    const struct creator *creator = vector->life.creator;

    pack_time(map, "created_us", vector->life.created_us);
    pack_time(map, "modified_us", vector->life.modified_us);
    pack_time(map, "used_us", vector_last_use(vector).calendar_us);
    if (disk_file_is_behind(vector->file))
        pack_bool(pack_key(map, "unsynced"), true);
    if (!creator)
        return;

    /* A command line may hold secrets, so it is as private as the programs that `ps` lists. */
    bool shows_command = creator->command[0] && (who->privileged || who->uid == creator->uid);
    struct pack_map shown = pack_map(pack_key(map, "creator"));
    pack_u64(pack_key(&shown, "pid"), (uint64_t)creator->pid);
    pack_str(pack_key(&shown, "command"), shows_command ? creator->command : NULL);
}

static void pack_info(struct pack_map *map, struct request *request, const struct vector *vector)
{
    struct accounts *accounts = &request->state->accounts;
    const char *owner = accounts_name(accounts, ACCOUNT_USER, vector->name.uid);
    const char *name = vector->name.text;
    char full_name[sizeof "~/" + ACCOUNT_SHOWN_BYTES + WIRE_NAME_BYTES];

    if (vector->name.uid != request->task->caller->who.uid) {
        snprintf(full_name, sizeof full_name, "~%s/%s", owner, name);
        name = full_name;
    }
    pack_str(pack_key(map, "name"), name);
    reply_type(map, request, &vector->type);
    pack_u64(pack_key(map, "capacity"), vector->capacity);
    if (vector->first_row)
        pack_u64(pack_key(map, "first_row"), vector->first_row);
    pack_u64(pack_key(map, "version"), vector->version);
    pack_str(pack_key(map, "owner"), owner);
    pack_u64(pack_key(map, "uid"), vector->name.uid);
    pack_str(pack_key(map, "group"), accounts_name(accounts, ACCOUNT_GROUP, vector->gid));
    pack_u64(pack_key(map, "gid"), vector->gid);
    pack_u64(pack_key(map, "mode"), vector->mode);
    pack_str(pack_key(map, "state"), vector_is_lost(vector) ? "lost"
                                     : vector->torn         ? "torn"
                                                            : "ok");
    if (block_tier(vector->hold.block) != TIER_DEVICE)
        pack_str(pack_key(map, "tier"),
                 block_tier(vector->hold.block) == TIER_HOST ? "host" : "disk");
    if (vector->life.is_resident)
        pack_bool(pack_key(map, "resident"), true);
    if (vector_is_uncommitted(vector))
        pack_bool(pack_key(map, "uncommitted"), true);
    pack_u64(pack_key(map, "mappings"), vector->hold.block ? vector->hold.block->n_mappings : 0);
    if (vector->life.ttl_ms)
        pack_u64(pack_key(map, "ttl_ms"), vector->life.ttl_ms);
    if (vector->life.lifeline)
        pack_bool(pack_key(map, "temporary"), true);
    if (vector->file)
        pack_bool(pack_key(map, "durable"), true);
    if (maybe_or(request->params.details, false))
        pack_details(map, &request->task->caller->who, vector);
}

bool reply_vector(struct pack_map *map, struct request *request, struct vector *vector)
{
    vector_ref(vector);

    bool waited = await_names(request, vector->name.uid, vector->gid);
    pack_info(map, request, vector);
    vector_unref(vector);
    return waited;
}

gpuc_status reply_mapping(struct pack_map *map, struct request *request,
                          const struct lease *mapping)
{
    const struct allocation *allocation = mapping->hold.block->allocation;

    pack_u64(pack_key(map, "mapping"), mapping->id);
    pack_u64(pack_key(map, "allocation"), allocation->id);
    pack_u64(pack_key(map, "allocation_bytes"), allocation->memory.size_bytes);
    return request_pass_fd(request, allocation->memory.fd);
}

void reply_delivery(struct pack_map *map, struct delivery delivery)
{
    if (delivery.data)
        pack_bin(pack_key(map, "data"), delivery.data, delivery.size_bytes);
    if (delivery.handle)
        pack_u64(pack_key(map, "handle"), delivery.handle);
    if (delivery.buffer_offset.given)
        pack_u64(pack_key(map, "buffer_offset"), delivery.buffer_offset.value);
}

void reply_device_time(struct pack_map *map, struct device_time time)
{
    pack_u64(pack_key(map, "device_us"), time.running_ns / 1000);
    pack_u64(pack_key(map, "queued_us"), time.queued_ns / 1000);
}
