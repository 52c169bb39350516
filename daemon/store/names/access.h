/* Who a client is, and what it may do to a vector. Loop thread. */
#pragma once

#include "store/names/vector.h"

/* A client's ids, as the kernel reported them when it connected. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    size_t n_groups;
    gid_t *groups;
    bool privileged; /* It is root, and root is not restricted, so it may do anything. */
};

/* What the daemon makes of the ids that the kernel reports. */
struct access_policy {
    bool refuse_unmapped, restrict_root;

    /* A user namespace shows each id that it does not map as the same overflow id. */
    bool maps_all_users;
    uid_t overflow_uid;
    gid_t overflow_gid;
};

void access_policy_init(struct access_policy *policy, bool refuse_unmapped, bool restrict_root);

/* Refuse a new connection, or settle its privilege and groups. */
gpuc_status access_admit(const struct access_policy *policy, struct credentials *who,
                         struct error *err);

/* These are the bits that a mode has for other users. */
enum { ACCESS_READ = 04, ACCESS_WRITE = 02 };

/* A privileged client counts as a member of every group. */
bool access_in_group(const struct credentials *who, gid_t gid);

/* Whether the vector shows in this client's `ls` and `stat`. */
bool access_may_see(const struct credentials *who, const struct vector *vector);

/* All that decides what others may do to a vector. With no vector, the mode is 0. */
struct sharing {
    gid_t gid;
    unsigned mode;
};

static inline struct sharing vector_sharing(const struct vector *vector)
{
    return vector ? (struct sharing){ vector->gid, vector->mode } : (struct sharing){ 0 };
}

/* Whether a change to a name of `owner` would show in this client's `ls`. */
bool access_may_see_change(const struct credentials *who, uid_t owner, struct sharing before,
                           struct sharing after);

/* Refuse unless the vector exists and grants all of `wanted`. It is NULL if `name` has none. */
gpuc_status access_check(const struct credentials *who, const struct name *name,
                         const struct vector *vector, unsigned wanted, struct error *err);

/* As access_check, and also refuse a vector that is lost or torn. */
gpuc_status access_check_elements(const struct credentials *who, const struct name *name,
                                  const struct vector *vector, unsigned wanted, struct error *err);

/* Refuse anyone but the owner of the name space. `verb` says what was tried. */
gpuc_status access_check_owner(const struct credentials *who, const struct name *name,
                               const char *verb, struct error *err);
