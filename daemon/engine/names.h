/*
 * The names that some request is writing. A name needs a lock before any vector has
 * it, so these are kept apart from the store. Loop thread.
 */
#pragma once

#include "store/base/lock.h"
#include "store/base/tree.h"
#include "store/names/name.h"

struct name_use {
    struct name name;
    struct lock lock; /* Exclusive to write the name; shared to read it for a write of another. */

    size_t n_refs;
    RB_ENTRY(name_use) node;
    char text[];
};

RB_HEAD(names, name_use);

/* Find the name's entry, or make it. NULL if memory runs out. */
struct name_use *names_ref(struct names *names, const struct name *name);
void names_unref(struct names *names, struct name_use *use); /* Takes NULL. */

bool names_has(struct names *names, const struct name *name);
