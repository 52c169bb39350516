/*
 * A lifeline tells whether a client is still there, so that its temporary vectors can go when it
 * has. Its socket cannot tell that, since a timeout or a restart closes the socket, and an idle
 * client does not connect again. So a client is there for as long as one of these holds:
 *
 *     - a connection has named the lifeline;
 *     - the client has the write end of a pipe, whose read end is in the descriptor store;
 *     - it has no pipe but knows the token, and has been away for less than LIFELINE_GRACE_MS.
 *
 * Loop thread.
 */
#pragma once

#include <uv.h>

#include "store/memory/heap.h"

enum { LIFELINE_GRACE_MS = 10000 };

/* A token means something only together with its user, so it need not be secret. */
struct lifeline_id {
    uid_t uid;
    uint64_t token;
};

/* A committed vector's place among those that hang on one lifeline. */
struct dependant {
    LIST_ENTRY(dependant) link;
};

LIST_HEAD(dependants, dependant);
TAILQ_HEAD(lifeline_queue, lifeline);

struct lifeline {
    struct lifeline_id id;
    struct dependants dependants;
    bool is_cut;    /* The client has gone. Its token may since have been given a new lifeline. */
    bool has_grace; /* The client may come back with its token. */

    struct lifelines *all;
    struct quota *quota;
    size_t n_refs, n_connections;
    struct lifeline_pipe *pipe; /* It keeps the lifeline, as a reference does. */
    uint64_t grace_end_ns;
    struct lifeline_queue *queue; /* `away`, `cut` or NULL. */
    TAILQ_ENTRY(lifeline) link;
    RB_ENTRY(lifeline) node;
};

struct lifelines {
    struct heap *heap; /* Its allocations share the descriptor store with the pipes. */
    struct quotas *quotas;
    RB_HEAD(lifeline_tree, lifeline) uncut;
    struct lifeline_queue away; /* Those within their grace, the first to run out first. */
    struct lifeline_queue cut;  /* Those that may still have vectors. */
    uv_timer_t timer;

    /* Called when there are vectors for lifelines_first_cut. It may be NULL. */
    void (*on_cut)(void *context);
    void *context;
};

void lifelines_init(struct lifelines *all, uv_loop_t *loop, struct heap *heap,
                    struct quotas *quotas);
void lifelines_start(struct lifelines *all);  /* The grace of recovered lifelines starts here. */
void lifelines_deinit(struct lifelines *all); /* The pipes stay in the descriptor store. */

/* A lifeline that is cut and still has vectors, or NULL. */
struct lifeline *lifelines_first_cut(struct lifelines *all);

/*
 * Each finds the lifeline or makes it, and gives NULL if memory runs out. The first is for a
 * connection, until lifeline_detach. The second is for a vector in the catalog, and gives a
 * reference.
 */
struct lifeline *lifeline_attach(struct lifelines *all, struct lifeline_id id);
struct lifeline *lifeline_recover(struct lifelines *all, struct lifeline_id id);
void lifeline_detach(struct lifeline *lifeline); /* Takes NULL. */

struct lifeline *lifeline_ref(struct lifeline *lifeline); /* Takes NULL. */
void lifeline_unref(struct lifeline *lifeline);           /* Takes NULL. */

/* For an attached lifeline: replace any pipe with a new one. The caller closes `*write_fd`. */
gpuc_status lifeline_open_pipe(struct lifeline *lifeline, int *write_fd, struct error *err);
void lifeline_close_pipe(struct lifeline *lifeline);

/* The vector leaves again by LIST_REMOVE. */
void lifeline_add_dependant(struct lifeline *lifeline, struct dependant *dependant);
