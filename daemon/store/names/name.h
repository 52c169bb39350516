/* A vector's full name: the user whose name space it is in, and the name there. Any thread. */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sys/types.h>

#include "wire/error.h"
#include "wire/limits.h"

struct name {
    uid_t uid;
    const char *text;
    const char *spelling; /* As the client wrote it, for messages. */
};

static inline int name_compare(const struct name *a, const struct name *b)
{
    return a->uid != b->uid ? compare_u64(a->uid, b->uid) : strcmp(a->text, b->text);
}

/* The names that start with some text. */
struct prefix {
    bool everyone;    /* Every user's name space, and not just that of `name`. */
    struct name name; /* Its text may be empty. */
};

static inline bool prefix_has(const struct prefix *prefix, const struct name *name)
{
    return prefix->everyone ||
           (name->uid == prefix->name.uid &&
            strncmp(name->text, prefix->name.text, strlen(prefix->name.text)) == 0);
}

/* A name that needs no vector, as the place where a walk through the store is to go on. */
struct name_copy {
    uid_t uid;
    char text[WIRE_NAME_BYTES + 1];
};

/* A prefix that is too long for a name is cut short. */
struct name_copy name_copy_of(const struct name *name);

/* Refuse text that cannot be a name within a name space. */
gpuc_status name_check(const char *text, size_t size, struct error *err);
