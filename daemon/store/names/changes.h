/*
 * Tells those who watch a name or a prefix of each commit to it, and remembers the latest commits
 * for those who come between two waits. Loop thread.
 *
 * Each change to a name has a stamp, which is greater than that of any before it. Stamps come from
 * the counter of versions, so that of a plain write is the version that it gave.
 */
#pragma once

#include "store/names/access.h"
#include "wire/limits.h"

enum { CHANGES_REMEMBERED = 1024 };

struct watch {
    uid_t uid;
    const char *text;
    size_t size; /* To watch one name and not a prefix, count its NUL. */
    /* Either vector may be NULL. Returns whether to go on watching. It must not touch a watch. */
    bool (*changed)(struct watch *watch, struct vector *before, struct vector *after);

    uint64_t id; /* 0 while it is not watching. */
    RB_ENTRY(watch) node;
};

struct changes {
    RB_HEAD(watch_tree, watch) watches;
    uint64_t last_watch_id;

    uint64_t last_stamp;
    uint64_t forgotten_stamp; /* The log may lack changes up to this one. */
    uint64_t n_logged;
    struct logged_change {
        uint64_t stamp;
        uid_t uid;
        struct sharing before, after; /* With a mode of 0 if there was no vector. */
        char text[WIRE_NAME_BYTES + 1];
    } log[CHANGES_REMEMBERED];
};

/* The caller has set the first four members. Stopping one that has stopped does nothing. */
void watch_start(struct changes *changes, struct watch *watch);
void watch_stop(struct changes *changes, struct watch *watch);

/* A change has taken effect, and its stamp is `changes->last_stamp`. */
void changes_note(struct changes *changes, struct vector *before, struct vector *after);

/* Whether a vector with the prefix, that `who` may see, has changed after `stamp`, or may have. */
bool changes_since(const struct changes *changes, const struct credentials *who,
                   const struct name *prefix, uint64_t stamp);
