#include "store/names/lifeline.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "service/fd_store.h"
#include "store/base/descriptors.h"
#include "store/base/moment.h"

/* It is apart from its lifeline, because libuv finishes closing a handle later. */
struct lifeline_pipe {
    uv_poll_t poll;
    int fd;
};

struct pipe_name {
    char text[FD_STORE_NAME_BYTES + 1];
};

static struct pipe_name pipe_name(struct lifeline_id id)
{
    struct pipe_name name;

    snprintf(name.text, sizeof name.text, "life-%08x-%016" PRIx64, id.uid, id.token);
    return name;
}

static int lifeline_compare(const struct lifeline *a, const struct lifeline *b)
{
    return a->id.uid != b->id.uid ? compare_u64(a->id.uid, b->id.uid)
                                  : compare_u64(a->id.token, b->id.token);
}

TREE_DEFINE(lifeline_tree, lifeline, node, lifeline_compare)

/* Being away, and being cut */

static void on_grace_over(uv_timer_t *timer);

/* Move it to the end of `queue`, or out of any if that is NULL. */
static void lifeline_requeue(struct lifeline *lifeline, struct lifeline_queue *queue)
{
    struct lifelines *all = lifeline->all;

    if (lifeline->queue)
        TAILQ_REMOVE(lifeline->queue, lifeline, link);
    lifeline->queue = queue;
    if (queue)
        TAILQ_INSERT_TAIL(queue, lifeline, link);

    const struct lifeline *first = TAILQ_FIRST(&all->away);
    if (first)
        uv_timer_start(&all->timer, on_grace_over, delay_ms_until(first->grace_end_ns), 0);
    else
        uv_timer_stop(&all->timer);
}

static void lifeline_report_cut(struct lifeline *lifeline)
{
    struct lifelines *all = lifeline->all;

    lifeline_requeue(lifeline, &all->cut);
    if (all->on_cut && !LIST_EMPTY(&lifeline->dependants))
        all->on_cut(all->context);
}

static void lifeline_cut(struct lifeline *lifeline)
{
    RB_REMOVE(lifeline_tree, &lifeline->all->uncut, lifeline);
    lifeline->is_cut = true;
    lifeline_report_cut(lifeline);
}

static void lifeline_begin_grace(struct lifeline *lifeline)
{
    lifeline->grace_end_ns = clock_now_ns() + LIFELINE_GRACE_MS * NS_IN_MS;
    lifeline_requeue(lifeline, &lifeline->all->away);
}

/* It cuts so many at a time, and the timer fires again for the rest. */
static void on_grace_over(uv_timer_t *timer)
{
    enum { CUTS_PER_TURN = 1024 };
    struct lifelines *all = CONTAINER_OF(timer, struct lifelines, timer);
    struct lifeline *first;

    for (size_t n = 0; (first = TAILQ_FIRST(&all->away)); n++) {
        uint64_t delay_ms = delay_ms_until(first->grace_end_ns);

        if (delay_ms || n == CUTS_PER_TURN) {
            uv_timer_start(timer, on_grace_over, max_u64(delay_ms, 1), 0);
            return;
        }
        lifeline_cut(first);
    }
}

/* Call it when a connection or the pipe has closed. */
static void lifeline_review(struct lifeline *lifeline)
{
    if (lifeline->n_connections || lifeline->pipe)
        return;
    if (lifeline->has_grace)
        lifeline_begin_grace(lifeline);
    else
        lifeline_cut(lifeline);
}

struct lifeline *lifelines_first_cut(struct lifelines *all)
{
    struct lifeline *first;

    while ((first = TAILQ_FIRST(&all->cut)) && LIST_EMPTY(&first->dependants))
        lifeline_requeue(first, NULL);
    return first;
}

void lifeline_add_dependant(struct lifeline *lifeline, struct dependant *dependant)
{
    LIST_INSERT_HEAD(&lifeline->dependants, dependant, link);
    if (lifeline->is_cut) /* Someone else has written or renamed it at the last moment. */
        lifeline_report_cut(lifeline);
}

/* The pipe */

static void on_pipe_closed(uv_handle_t *poll)
{
    struct lifeline_pipe *pipe = CONTAINER_OF(poll, struct lifeline_pipe, poll);

    close(pipe->fd);
    free(pipe);
}

/* The caller has a reference. */
static void lifeline_unwatch(struct lifeline *lifeline)
{
    uv_close((uv_handle_t *)&lifeline->pipe->poll, on_pipe_closed);
    lifeline->pipe = NULL;
    lifeline->all->heap->n_other_descriptors--;
    descriptor_give(lifeline->quota);
}

void lifeline_close_pipe(struct lifeline *lifeline)
{
    if (lifeline->pipe) {
        supervisor_forget(lifeline->all->heap->supervisor, pipe_name(lifeline->id).text);
        lifeline_unwatch(lifeline);
    }
}

static void on_hang_up(uv_poll_t *poll, int status, int events)
{
    struct lifeline *lifeline = lifeline_ref(poll->data);

    (void)status, (void)events;
    lifeline_close_pipe(lifeline);
    lifeline_review(lifeline);
    lifeline_unref(lifeline);
}

/* Takes the read end of a pipe. False if memory runs out. */
static bool lifeline_watch(struct lifeline *lifeline, int fd)
{
    struct lifeline_pipe *pipe = malloc(sizeof *pipe);

    if (!pipe || uv_poll_init(lifeline->all->timer.loop, &pipe->poll, fd) < 0) {
        free(pipe);
        close(fd);
        return false;
    }
    pipe->fd = fd;
    pipe->poll.data = lifeline;
    /* UV_PRIORITIZED never fires by itself, whatever is written, but it does report a hang-up. */
    uv_poll_start(&pipe->poll, UV_PRIORITIZED, on_hang_up);
    uv_unref((uv_handle_t *)&pipe->poll);

    lifeline->pipe = pipe;
    lifeline->has_grace = false;
    lifeline->all->heap->n_other_descriptors++;
    descriptor_take(lifeline->quota);
    return true;
}

gpuc_status lifeline_open_pipe(struct lifeline *lifeline, int *write_fd, struct error *err)
{
    struct heap *heap = lifeline->all->heap;
    int ends[2];

    lifeline_close_pipe(lifeline);

    gpuc_status st = descriptor_check(lifeline->quota, err);
    if (st != GPUC_OK)
        return st;
    if (heap_descriptors_left(heap) < 2) /* One is for an allocation that a worker may be making. */
        return error_set(err, GPUC_E_LIMIT, "the descriptor store is full");
    if (pipe2(ends, O_CLOEXEC) < 0)
        return error_set(err, GPUC_E_LIMIT, "cannot make a pipe: %m");

    st = lifeline_watch(lifeline, ends[0])
             ? supervisor_store(heap->supervisor, pipe_name(lifeline->id).text, ends[0], err)
             : error_no_memory(err);
    if (st != GPUC_OK) {
        lifeline_close_pipe(lifeline);
        close(ends[1]);
        return st;
    }
    *write_fd = ends[1];
    return GPUC_OK;
}

/* Finding, making and freeing */

static struct lifeline *lifeline_find(struct lifelines *all, struct lifeline_id id)
{
    return lifeline_ref(RB_FIND(lifeline_tree, &all->uncut, &(struct lifeline){ id }));
}

static struct lifeline *lifeline_new(struct lifelines *all, struct lifeline_id id)
{
    struct quota *quota = quotas_get(all->quotas, id.uid);
    struct lifeline *lifeline = quota ? malloc(sizeof *lifeline) : NULL;

    if (lifeline) {
        *lifeline = (struct lifeline){ id, .all = all, .quota = quota, .n_refs = 1 };
        RB_INSERT(lifeline_tree, &all->uncut, lifeline);
    }
    return lifeline;
}

struct lifeline *lifeline_attach(struct lifelines *all, struct lifeline_id id)
{
    struct lifeline *lifeline = lifeline_find(all, id);

    if (lifeline || (lifeline = lifeline_new(all, id))) {
        lifeline->n_connections++;
        lifeline_requeue(lifeline, NULL);
    }
    return lifeline;
}

void lifeline_detach(struct lifeline *lifeline)
{
    if (!lifeline)
        return;
    lifeline->n_connections--;
    lifeline_review(lifeline);
    lifeline_unref(lifeline);
}

struct lifeline *lifeline_recover(struct lifelines *all, struct lifeline_id id)
{
    struct lifeline *lifeline = lifeline_find(all, id);
    if (lifeline || !(lifeline = lifeline_new(all, id)))
        return lifeline;

    /* If the client has died since the last daemon did, the loop finds the pipe hung up. */
    int fd = supervisor_take(all->heap->supervisor, pipe_name(id).text);
    if (fd < 0) {
        lifeline->has_grace = true;
    } else if (!lifeline_watch(lifeline, fd)) {
        lifeline_unref(lifeline);
        return NULL;
    }
    return lifeline;
}

struct lifeline *lifeline_ref(struct lifeline *lifeline)
{
    if (lifeline)
        lifeline->n_refs++;
    return lifeline;
}

void lifeline_unref(struct lifeline *lifeline)
{
    if (!lifeline || --lifeline->n_refs || lifeline->pipe)
        return;
    lifeline_requeue(lifeline, NULL);
    if (!lifeline->is_cut)
        RB_REMOVE(lifeline_tree, &lifeline->all->uncut, lifeline);
    free(lifeline);
}

void lifelines_init(struct lifelines *all, uv_loop_t *loop, struct heap *heap,
                    struct quotas *quotas)
{
    *all = (struct lifelines){ heap, quotas };
    TAILQ_INIT(&all->away);
    TAILQ_INIT(&all->cut);
    uv_timer_init(loop, &all->timer);
    uv_unref((uv_handle_t *)&all->timer);
}

void lifelines_start(struct lifelines *all)
{
    struct lifeline *lifeline;

    RB_FOREACH(lifeline, lifeline_tree, &all->uncut)
        if (!lifeline->pipe)
            lifeline_begin_grace(lifeline);
}

void lifelines_deinit(struct lifelines *all)
{
    struct lifeline *lifeline, *next;

    RB_FOREACH_SAFE(lifeline, lifeline_tree, &all->uncut, next) {
        if (lifeline->pipe) {
            lifeline_unwatch(lifeline_ref(lifeline));
            lifeline_unref(lifeline);
        }
    }
    uv_close((uv_handle_t *)&all->timer, NULL);
}
