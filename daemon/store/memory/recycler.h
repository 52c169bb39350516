/*
 * The life cycle of memory that is slow to make and to destroy, such as a device allocation or a
 * pinned segment. Loop thread, but for the two operations marked as a worker's.
 *
 *     created --> idle <--> in use
 *                  |          |
 *                  +----------+--> retired --> destroyed
 *
 * An item that falls out of use is kept idle for a while, in case it is wanted again. The recycler
 * makes one slow call at a time, which destroys all that is retired and then may create one item,
 * so memory is always given back before more is asked for. Its owner keeps the limits and the queue
 * of requests, and chooses which idle item to reuse and what to create.
 */
#pragma once

#include "backend/device.h"

struct recycler;

/* A member of the thing that is recycled. */
struct recyclable {
    int kind;            /* For an owner that has items of several kinds. */
    uint64_t expires_ms; /* When it is retired, if it is still idle. */
    TAILQ_ENTRY(recyclable) link;
};

TAILQ_HEAD(recyclable_list, recyclable);

struct recycler_ops {
    uint64_t idle_ms; /* How long an idle item is kept. */

    /* These two run on a worker. `destroy` also runs in recycler_deinit. */
    gpuc_status (*create)(struct recycler *recycler, struct recyclable *item, struct error *err);
    void (*destroy)(struct recycler *recycler, struct recyclable *item);

    /* The loop's side of each. `failure` is NULL on success. The item is the owner's again. */
    void (*created)(struct recycler *recycler, struct recyclable *item,
                    const struct error *failure);
    void (*destroyed)(struct recycler *recycler, struct recyclable *item);

    /* An idle item is being retired, and must not be reused. May be NULL. */
    void (*retiring)(struct recyclable *item);

    /* A slow call has ended or items have expired, so the owner may have more to do. */
    void (*advance)(struct recycler *recycler);
};

struct recycler {
    const struct recycler_ops *ops;
    struct device *device;
    struct recyclable_list idle; /* Oldest first. The owner may search it. */
    struct recyclable_list retired;
    uv_timer_t expiry_timer;
    bool stopped;

    /* While it is `busy`, the rest belongs to the worker. */
    bool busy;
    struct device_call call;
    struct recyclable_list destroying;
    struct recyclable *creating;
    gpuc_status status;
    struct error err;
};

void recycler_init(struct recycler *recycler, const struct recycler_ops *ops,
                   struct device *device);

/* Start no more work in the background, so that the loop can end. */
void recycler_stop(struct recycler *recycler);

/* Destroys every idle and retired item. Call it with none in use, after the loop has ended. */
void recycler_deinit(struct recycler *recycler);

/* Make an item idle. Unless it `expires`, it stays until it is reused or its room is needed. */
void recycler_keep(struct recycler *recycler, struct recyclable *item, bool expires);

/* Take an idle item into use. */
void recycler_reuse(struct recycler *recycler, struct recyclable *item);

/* Have the next slow call destroy an item: one that is in use, or one that is idle. */
void recycler_discard(struct recycler *recycler, struct recyclable *item);
void recycler_retire(struct recycler *recycler, struct recyclable *item);

/* Retire every idle item. Returns whether anything is then waiting to be destroyed. */
bool recycler_retire_all(struct recycler *recycler);

/* Start the slow call, which creates `item` unless that is NULL. The recycler must not be busy. */
void recycler_start_call(struct recycler *recycler, struct recyclable *item);

/*
 * Start destroying what is retired, unless the recycler is busy or stopped. Returns true if it is
 * neither, and had nothing to destroy, so that the owner may start background work of its own.
 */
bool recycler_sweep(struct recycler *recycler);
