/*
 * A hoard is something of up to millions of names that a connection keeps between requests, such as
 * a snapshot. Its host memory counts against its user, and it is freed a little in each turn of the
 * loop. Loop thread.
 */
#pragma once

#include "engine/task.h"

/* What one user's hoards hold, in names. */
struct hoard_account {
    uint64_t n_names, limit;
};

/* It is the first member of a struct from malloc. The owner sets the first two members. */
struct hoard {
    bool (*free_some)(struct hoard *hoard); /* Returns whether more is left. */
    struct hoard_account *account;
    uint64_t n_names;
    SLIST_ENTRY(hoard) link;
};

gpuc_status hoard_charge(struct hoard *hoard, uint64_t n_names, struct error *err);

/* Waits. Frees `*hoard`, if there is one, and sets that to NULL. */
void hoard_free(struct task *task, struct hoard **hoard);

/* The hoards of connections that have closed. The loop stays alive until they are freed. */
struct hoard_bin {
    void (*freed)(struct hoard_bin *bin); /* Called when one has gone. */
    SLIST_HEAD(, hoard) hoards;
    uv_idle_t emptier;
};

void hoard_bin_init(struct hoard_bin *bin, uv_loop_t *loop, void (*freed)(struct hoard_bin *bin));
void hoard_bin_deinit(struct hoard_bin *bin);
void hoard_discard(struct hoard_bin *bin, struct hoard *hoard); /* Takes NULL. */
