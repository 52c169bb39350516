/*
 * The names that some request is writing or waiting for, whether or not a vector has them.
 * Loop thread.
 */
#pragma once

#include "store/lock.h"
#include "store/name.h"
#include "store/tree.h"

struct watcher {
    void (*notify)(struct watcher *watcher); /* After a commit to the name. It may unlink itself. */
    LIST_ENTRY(watcher) link;
};

struct name_use {
    struct name name;
    struct lock lock; /* Exclusive to write the name; shared to read it for a write of another. */
    LIST_HEAD(, watcher) watchers;

    size_t n_refs;
    RB_ENTRY(name_use) node;
    char text[];
};

RB_HEAD(names, name_use);

/* NULL if memory runs out. */
struct name_use *names_ref(struct names *names, const struct name *name);
void names_unref(struct names *names, struct name_use *use); /* Takes NULL. */

void name_use_notify(struct name_use *use);
