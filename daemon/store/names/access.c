#include "store/names/access.h"

#include <stdio.h>
#include <stdlib.h>

/* The number in column `index`, from 0, of a file's first line. */
static unsigned long proc_number(const char *path, unsigned index, unsigned long fallback)
{
    FILE *file = fopen(path, "re");
    char line[64], *rest = line;
    unsigned long number = fallback;

    if (!file)
        return fallback;
    if (fgets(line, sizeof line, file)) {
        for (unsigned i = 0; i <= index; i++)
            number = strtoul(rest, &rest, 10);
    }
    fclose(file);
    return number;
}

void access_policy_init(struct access_policy *policy, bool refuse_unmapped, bool restrict_root)
{
    enum { USUAL_OVERFLOW_ID = 65534, MAP_LENGTH_COLUMN = 2 };

    *policy = (struct access_policy){
        .refuse_unmapped = refuse_unmapped,
        .restrict_root = restrict_root,
        .maps_all_users =
            proc_number("/proc/self/uid_map", MAP_LENGTH_COLUMN, UINT32_MAX) == UINT32_MAX,
        .overflow_uid = (uid_t)proc_number("/proc/sys/kernel/overflowuid", 0, USUAL_OVERFLOW_ID),
        .overflow_gid = (gid_t)proc_number("/proc/sys/kernel/overflowgid", 0, USUAL_OVERFLOW_ID),
    };
}

gpuc_status access_admit(const struct access_policy *policy, struct credentials *who,
                         struct error *err)
{
    who->privileged = who->uid == 0 && !policy->restrict_root;
    if (!policy->refuse_unmapped)
        return GPUC_OK;

    if (who->uid == policy->overflow_uid || who->gid == policy->overflow_gid)
        return error_set(err, GPUC_E_DENIED,
                         "the daemon sees you as user %u of group %u, and runs with "
                         "--refuse-unmapped: its user namespace must map both",
                         who->uid, who->gid);

    /* Otherwise everyone with any unmapped group would be in one group together. */
    for (size_t i = who->n_groups; i-- > 0;) {
        if (who->groups[i] == policy->overflow_gid)
            who->groups[i] = who->groups[--who->n_groups];
    }
    return GPUC_OK;
}

bool access_in_group(const struct credentials *who, gid_t gid)
{
    for (size_t i = 0; i < who->n_groups; i++)
        if (who->groups[i] == gid)
            return true;
    return who->gid == gid || who->privileged;
}

static unsigned access_granted(const struct credentials *who, uid_t owner, struct sharing sharing)
{
    unsigned mode = who->privileged ? VECTOR_MODE_BITS : sharing.mode;

    if (who->uid == owner)
        mode >>= 6;
    else if (access_in_group(who, sharing.gid))
        mode >>= 3;
    return mode & (ACCESS_READ | ACCESS_WRITE);
}

bool access_may_see(const struct credentials *who, const struct vector *vector)
{
    return who->uid == vector->name.uid ||
           access_granted(who, vector->name.uid, vector_sharing(vector));
}

bool access_may_see_change(const struct credentials *who, uid_t owner, struct sharing before,
                           struct sharing after)
{
    return who->uid == owner || access_granted(who, owner, before) ||
           access_granted(who, owner, after);
}

gpuc_status access_check(const struct credentials *who, const struct name *name,
                         const struct vector *vector, unsigned wanted, struct error *err)
{
    if (!vector)
        return error_set(err, GPUC_E_NOT_FOUND, "there is no vector '%s'", name->spelling);

    unsigned lacking = wanted & ~access_granted(who, vector->name.uid, vector_sharing(vector));
    if (lacking)
        return error_set(
            err, GPUC_E_DENIED, "no permission to %s '%s', which has mode %04o and group %u",
            lacking & ACCESS_READ ? "read" : "write", name->spelling, vector->mode, vector->gid);
    return GPUC_OK;
}

gpuc_status access_check_elements(const struct credentials *who, const struct name *name,
                                  const struct vector *vector, unsigned wanted, struct error *err)
{
    gpuc_status st = access_check(who, name, vector, wanted, err);
    if (st != GPUC_OK)
        return st;

    if (vector_is_lost(vector))
        return error_set(err, GPUC_E_LOST,
                         "'%s' is lost: its memory did not survive a restart; replace or remove it",
                         name->spelling);
    if (vector->torn)
        return error_set(err, GPUC_E_TORN,
                         "'%s' is torn: a write in place did not finish; replace or remove it",
                         name->spelling);
    return GPUC_OK;
}

gpuc_status access_check_owner(const struct credentials *who, const struct name *name,
                               const char *verb, struct error *err)
{
    if (who->privileged || who->uid == name->uid)
        return GPUC_OK;
    return error_set(err, GPUC_E_DENIED, "only the owner of its name space may %s '%s'", verb,
                     name->spelling);
}
