#include "engine/hoard.h"

#include <inttypes.h>
#include <stdlib.h>

gpuc_status hoard_charge(struct hoard *hoard, uint64_t n_names, struct error *err)
{
    struct hoard_account *account = hoard->account;

    if (account->n_names + n_names > account->limit)
        return error_set(err, GPUC_E_QUOTA,
                         "one user's saves and loads may hold %" PRIu64
                         " names at once; let some of them finish",
                         account->limit);
    account->n_names += n_names;
    hoard->n_names += n_names;
    return GPUC_OK;
}

/* It is empty. */
static void hoard_end(struct hoard *hoard)
{
    hoard->account->n_names -= hoard->n_names;
    free(hoard);
}

void hoard_free(struct task *task, struct hoard **hoard)
{
    if (!*hoard)
        return;
    while ((*hoard)->free_some(*hoard))
        task_yield(task);
    hoard_end(*hoard);
    *hoard = NULL;
}

static void on_emptier_turn(uv_idle_t *emptier)
{
    struct hoard_bin *bin = CONTAINER_OF(emptier, struct hoard_bin, emptier);
    struct hoard *hoard = SLIST_FIRST(&bin->hoards);

    if (hoard->free_some(hoard))
        return;
    SLIST_REMOVE_HEAD(&bin->hoards, link);
    hoard_end(hoard);
    if (SLIST_EMPTY(&bin->hoards))
        uv_idle_stop(emptier);
    bin->freed(bin);
}

void hoard_discard(struct hoard_bin *bin, struct hoard *hoard)
{
    if (!hoard)
        return;
    SLIST_INSERT_HEAD(&bin->hoards, hoard, link);
    uv_idle_start(&bin->emptier, on_emptier_turn);
    on_emptier_turn(&bin->emptier); /* A small one needs no more than this. */
}

void hoard_bin_init(struct hoard_bin *bin, uv_loop_t *loop, void (*freed)(struct hoard_bin *bin))
{
    *bin = (struct hoard_bin){ freed };
    uv_idle_init(loop, &bin->emptier);
}

void hoard_bin_deinit(struct hoard_bin *bin)
{
    uv_close((uv_handle_t *)&bin->emptier, NULL);
}
