/* Who may do what to a vector. Root may do anything. */
#pragma once

#include "store/vector.h"

/* As the socket reports them. */
struct credentials {
    pid_t pid;
    uid_t uid;
    gid_t gid;
    size_t n_groups;
    gid_t *groups;
};

/* As a mode has them for others. */
enum { ACCESS_READ = 04, ACCESS_WRITE = 02 };

bool access_in_group(const struct credentials *who, gid_t gid);

/* Whether it shows in `ls` and `stat`. */
bool access_may_see(const struct credentials *who, const struct vector *vector);

/* Refuse unless `vector`, which is what `name` has or NULL, exists and grants all of `wanted`. */
gpuc_status access_check(const struct credentials *who, const struct name *name,
                         const struct vector *vector, unsigned wanted, struct error *err);

/* The same, and its elements must be sound. */
gpuc_status access_check_elements(const struct credentials *who, const struct name *name,
                                  const struct vector *vector, unsigned wanted, struct error *err);

/* Refuse anyone but the owner of the name space. `verb` says what was tried. */
gpuc_status access_check_owner(const struct credentials *who, const struct name *name,
                               const char *verb, struct error *err);
