/*
 * The committed vectors that have a ttl, in the order in which each is next to be looked at. A read
 * only notes its time in the vector, so one whose turn comes may have been used since, and is then
 * put back. With no such vector there is no timer. Loop thread.
 */
#pragma once

#include "store/names/life.h"

struct expiry {
    RB_HEAD(life_tree, life) lives;
    uv_timer_t timer;

    /* Called when expiry_first_due may have something. It may be NULL. */
    void (*on_due)(void *context);
    void *context;
};

void expiry_init(struct expiry *expiry, uv_loop_t *loop);
void expiry_deinit(struct expiry *expiry);

/* A vector has become the committed one, which counts as a use; or it has stopped being that. */
void expiry_add(struct expiry *expiry, struct life *life);
void expiry_remove(struct expiry *expiry, struct life *life);

/* One whose turn has come, or NULL. It stays first until it is removed or put off. */
struct life *expiry_first_due(struct expiry *expiry);
void expiry_put_off(struct expiry *expiry, struct life *life, uint64_t review_ns);
