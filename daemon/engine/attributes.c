#include "engine/attributes.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "engine/residence.h"

gpuc_status caller_set_command(struct caller *caller, const char *command, struct error *err)
{
    struct creator *creator = creator_new(caller->who.uid, caller->who.pid, command);
    if (!creator)
        return error_no_memory(err);

    creator_unref(caller->creator);
    caller->creator = creator;
    return GPUC_OK;
}

/*
 * For a client that has not given its command, take the name of its program, if the daemon may see
 * that. The whole command line is in the client's memory, and reading that could block the loop.
 */
static gpuc_status caller_look_up_command(struct caller *caller, struct error *err)
{
    char path[32], name[64];

    snprintf(path, sizeof path, "/proc/%d/comm", caller->who.pid);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t size = fd < 0 ? 0 : read(fd, name, sizeof name);
    if (fd >= 0)
        close(fd);
    name[size > 0 ? size - 1 : 0] = '\0'; /* It ends with a line feed. */
    return caller_set_command(caller, name, err);
}

static gpuc_status draft_give_file(struct task *task, struct vector *draft)
{
    struct store *store = task_store(task);

    draft->file = disk_files_get(&store->files, ++store->heap.last_id);
    return draft->file ? GPUC_OK : error_no_memory(task->err);
}

/* Waits. The file is about to be deleted, so it must not have the only copy. */
static gpuc_status draft_drop_file(struct task *task, struct vector *draft)
{
    bool is_only_on_disk = block_tier(draft->hold.block) == TIER_DISK && !vector_is_lost(draft);
    gpuc_status st = is_only_on_disk ? await_resident(task, draft->hold.block) : GPUC_OK;

    disk_file_unref(draft->file);
    draft->file = NULL;
    return st;
}

gpuc_status attributes_init(struct task *task, struct vector *draft, const struct vector *former)
{
    struct caller *caller = task->caller;

    draft->mode = former ? former->mode : VECTOR_DEFAULT_MODE;
    draft->gid = former ? former->gid : caller->who.gid;
    if (former) {
        life_inherit(&draft->life, &former->life);
        return former->file ? draft_give_file(task, draft) : GPUC_OK;
    }

    gpuc_status st = caller->creator ? GPUC_OK : caller_look_up_command(caller, task->err);
    draft->life.creator = creator_ref(caller->creator);
    return st;
}

gpuc_status attributes_check(struct task *task, const struct name *name, struct attributes given)
{
    const struct credentials *who = &task->caller->who;
    gpuc_status st = GPUC_OK;

    if (given.mode.given || given.gid.given)
        st = access_check_owner(who, name, "set the mode or group of", task->err);
    else if (given.ttl_ms.given || given.temporary.given || given.durable.given)
        st = access_check_owner(who, name, "set the lifetime of", task->err);
    if (st != GPUC_OK)
        return st;

    if (given.gid.given && !access_in_group(who, (gid_t)given.gid.value))
        return error_set(task->err, GPUC_E_DENIED, "you are not in group %" PRIu64,
                         given.gid.value);
    if (given.ttl_ms.value > LIFE_MAX_TTL_MS)
        return error_set(task->err, GPUC_E_RANGE, "a ttl is at most 100 years");
    if (given.durable.value && !store_has_disk(task_store(task))) {
        const struct error *refusal = &task_store(task)->disk_refusal;

        return error_set(task->err, refusal->code, "'%s' cannot be durable: %s", name->spelling,
                         refusal->message);
    }
    return GPUC_OK;
}

/* A client that has named no lifeline gets one that lasts as long as its connection. */
static struct lifeline *caller_lifeline(struct caller *caller)
{
    struct store *store = caller->engine->store;

    if (!caller->lifeline)
        caller->lifeline = lifeline_attach(
            &store->lifelines, (struct lifeline_id){ caller->who.uid, ++store->last_version });
    return caller->lifeline;
}

gpuc_status attributes_set(struct task *task, const struct name *name, struct vector *draft,
                           struct attributes given)
{
    gpuc_status st = attributes_check(task, name, given);
    if (st != GPUC_OK)
        return st;

    bool is_durable = maybe_or(given.durable, draft->file != NULL);
    if (is_durable && maybe_or(given.temporary, draft->life.lifeline != NULL))
        return error_set(task->err, GPUC_E_INVALID, "'%s' cannot be both durable and temporary",
                         name->spelling);

    draft->mode = (unsigned)maybe_or(given.mode, draft->mode);
    draft->gid = (gid_t)maybe_or(given.gid, draft->gid);
    draft->life.ttl_ms = maybe_or(given.ttl_ms, draft->life.ttl_ms);
    draft->life.is_resident = maybe_or(given.resident, draft->life.is_resident);
    if (given.temporary.given) {
        lifeline_unref(draft->life.lifeline);
        draft->life.lifeline =
            given.temporary.value ? lifeline_ref(caller_lifeline(task->caller)) : NULL;
        if (given.temporary.value && !draft->life.lifeline)
            return error_no_memory(task->err);
    }
    if (is_durable == (draft->file != NULL))
        return GPUC_OK;
    return is_durable ? draft_give_file(task, draft) : draft_drop_file(task, draft);
}
