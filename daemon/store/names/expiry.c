#include "store/names/expiry.h"

static int life_compare(const struct life *a, const struct life *b)
{
    return a->review_ns != b->review_ns ? compare_u64(a->review_ns, b->review_ns)
                                        : compare_u64((uintptr_t)a, (uintptr_t)b);
}

TREE_DEFINE(life_tree, life, node, life_compare)

static void on_timer(uv_timer_t *timer)
{
    struct expiry *expiry = CONTAINER_OF(timer, struct expiry, timer);

    if (expiry_first_due(expiry) && expiry->on_due)
        expiry->on_due(expiry->context);
}

static void expiry_set_timer(struct expiry *expiry)
{
    const struct life *first = RB_MIN(life_tree, &expiry->lives);

    /* libuv would run a timer with no delay again in the same turn, before any task. */
    if (first)
        uv_timer_start(&expiry->timer, on_timer, max_u64(delay_ms_until(first->review_ns), 1), 0);
    else
        uv_timer_stop(&expiry->timer);
}

struct life *expiry_first_due(struct expiry *expiry)
{
    struct life *first = RB_MIN(life_tree, &expiry->lives);

    if (first && first->review_ns <= clock_now_ns())
        return first;
    expiry_set_timer(expiry);
    return NULL;
}

void expiry_put_off(struct expiry *expiry, struct life *life, uint64_t review_ns)
{
    RB_REMOVE(life_tree, &expiry->lives, life);
    life->review_ns = review_ns;
    RB_INSERT(life_tree, &expiry->lives, life);
    expiry_set_timer(expiry);
}

void expiry_add(struct expiry *expiry, struct life *life)
{
    life->used = moment_now();
    if (life->lifeline)
        lifeline_add_dependant(life->lifeline, &life->dependant);
    if (life->ttl_ms) {
        life->review_ns = life->used.steady_ns + life->ttl_ms * NS_IN_MS;
        RB_INSERT(life_tree, &expiry->lives, life);
        expiry_set_timer(expiry);
    }
}

void expiry_remove(struct expiry *expiry, struct life *life)
{
    if (life->lifeline)
        LIST_REMOVE(&life->dependant, link);
    if (life->ttl_ms) {
        RB_REMOVE(life_tree, &expiry->lives, life);
        expiry_set_timer(expiry);
    }
}

void expiry_init(struct expiry *expiry, uv_loop_t *loop)
{
    *expiry = (struct expiry){ 0 };
    uv_timer_init(loop, &expiry->timer);
    uv_unref((uv_handle_t *)&expiry->timer);
}

void expiry_deinit(struct expiry *expiry)
{
    uv_close((uv_handle_t *)&expiry->timer, NULL);
}
