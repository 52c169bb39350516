/* Where a vector came from, when it was used, and what will end it. Loop thread. */
#pragma once

#include "store/base/moment.h"
#include "store/names/lifeline.h"

enum { CREATOR_COMMAND_BYTES = 120 };

/* The longest ttl is a hundred years, so that a deadline in nanoseconds cannot overflow. */
#define LIFE_MAX_TTL_MS (UINT64_C(36525) * 24 * 3600 * 1000)

/* A process that has made vectors, which share this. */
struct creator {
    size_t n_refs;
    uid_t uid;
    pid_t pid;
    char command[]; /* Printable, and empty if it is not known. */
};

/* `command` may be any bytes: it is escaped, and cut short. NULL if memory runs out. */
struct creator *creator_new(uid_t uid, pid_t pid, const char *command);
struct creator *creator_ref(struct creator *creator); /* Takes NULL. */
void creator_unref(struct creator *creator);          /* Takes NULL. */

struct life {
    uint64_t created_us, modified_us; /* Since 1970. Format 1 has neither, nor a creator. */
    struct creator *creator;
    uint64_t ttl_ms;           /* 0 for none. */
    struct lifeline *lifeline; /* NULL unless it is temporary. */
    bool is_resident;          /* It is never evicted. */

    /* The rest is kept only while the vector is the committed one, and is not in the catalog. */
    struct moment used;
    struct dependant dependant;
    uint64_t review_ns; /* See expiry.h. */
    RB_ENTRY(life) node;
};

/* Give a new version what an earlier one had. `life` is zeroed. */
void life_inherit(struct life *life, const struct life *from);
void life_deinit(struct life *life);
