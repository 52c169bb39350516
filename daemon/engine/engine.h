/* What all requests share, and what those of one connection share. Loop thread. */
#pragma once

#include "engine/hoard.h"
#include "engine/memory_line.h"
#include "engine/names.h"
#include "engine/program_cache.h"
#include "engine/scheduler.h"
#include "store/names/access.h"
#include "store/store.h"

/* How elements travel between a client and the daemon: in messages, or in pinned buffers. */
enum road { ROAD_INLINE, ROAD_PINNED, ROAD_COUNT };

struct traffic {
    uint64_t up_bytes, down_bytes;
};

static inline void traffic_add(struct traffic *sum, struct traffic more)
{
    sum->up_bytes += more.up_bytes;
    sum->down_bytes += more.down_bytes;
}

/* The ways in which a block moves, and how many have, with the bytes that were copied for it. */
enum move_kind { MOVE_EVICTION, MOVE_RETURN, MOVE_COMPACTION, MOVE_COUNT };

struct move_tally {
    uint64_t count, size_bytes;
};

/* Waits. Copies a part of an image. It leaves the task's slice alone, since that may be `to`. */
typedef gpuc_status image_read_fn(struct task *task, struct image *image, struct range part,
                                  struct sink to);

/* Waits. The heap has refused a request with `status`. Returns whether to ask it again. */
typedef bool make_room_fn(struct task *task, const struct heap_request *request,
                          gpuc_status status);

/* What the connections of one user share. It is made at their first, and then kept. */
struct user {
    uid_t uid;
    struct share share;
    struct memory_line memory;
    struct hoard_account hoarded;
    RB_ENTRY(user) node;
};

/* One connection, as the engine sees it. */
struct caller {
    struct engine *engine;
    struct credentials who;
    struct user *user;
    struct quota *quota;
    struct share share;
    TAILQ_ENTRY(caller) link;
    dtype_set dtypes;          /* Those that it has named in `hello`, if it has. */
    struct creator *creator;   /* For the vectors that it makes. NULL until it is needed. */
    struct lifeline *lifeline; /* For its temporary ones, likewise. */

    RB_HEAD(lease_tree, lease) leases;
    size_t n_leases;
    uint64_t last_lease_id;
    struct hoard *snapshot, *prepared; /* Each may be NULL. */

    /* For `stats`. */
    uint64_t id, opened_ns, n_requests, pinned_bytes;
    struct traffic traffic;
};

struct engine {
    struct store *store;
    struct device *device;
    uint64_t work_limit; /* The most that one program may cost. */
    int64_t map_gid;     /* The group that may map vectors; -1 for anyone. */

    struct runner runner;
    struct scheduler scheduler;
    struct memory_line memory;
    struct names names;
    bool claiming_names, claiming_blocks; /* A large transaction is, over several turns. */
    LIST_HEAD(, prefix_gate) closed_gates;
    struct program_cache programs;
    uint64_t eval_host_bytes; /* What all evals keep in the bounce area; see eval/workspace.c. */

    image_read_fn *read_image[TIER_COUNT]; /* Each tier sets its own. */
    make_room_fn *make_room;               /* room.h sets it. */
    struct disk_tier *disk;                /* These two are in disk/. */
    struct flusher *flusher;

    struct hoard_bin bin;
    LIST_HEAD(, snapshot) scans; /* These three are snapshot.c's. */
    size_t n_scans_waiting, n_committing;

    RB_HEAD(user_tree, user) users;
    TAILQ_HEAD(, caller) callers;
    size_t n_callers;
    uint64_t last_caller_id;

    /* For `stats`. */
    size_t n_awaiting_locks, n_mappings;
    uint64_t n_memory_waits, n_merged_requests, n_merged_jobs;
    struct traffic roads[ROAD_COUNT];
    struct move_tally moves[MOVE_COUNT];
};

void engine_init(struct engine *engine, struct store *store, const struct options *options);
void engine_deinit(struct engine *engine); /* With no caller left. */

/* `caller->who` is set. A user who has too many connections is refused. */
gpuc_status engine_add_caller(struct engine *engine, struct caller *caller, struct error *err);
void engine_remove_caller(struct caller *caller); /* With no task or lease left. */

struct user *engine_find_user(struct engine *engine, uid_t uid); /* NULL if never connected. */

static inline struct engine *task_engine(const struct task *task)
{
    return task->caller->engine;
}

static inline void engine_count_move(struct engine *engine, enum move_kind kind,
                                     uint64_t size_bytes)
{
    engine->moves[kind].count++;
    engine->moves[kind].size_bytes += size_bytes;
}

static inline struct store *task_store(const struct task *task)
{
    return task->caller->engine->store;
}
