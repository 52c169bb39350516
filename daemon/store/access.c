#include "store/access.h"

bool access_in_group(const struct credentials *who, gid_t gid)
{
    for (size_t i = 0; i < who->n_groups; i++)
        if (who->groups[i] == gid)
            return true;
    return who->gid == gid || who->uid == 0;
}

static unsigned access_granted(const struct credentials *who, const struct vector *vector)
{
    unsigned mode = who->uid == 0 ? VECTOR_MODE_BITS : vector->mode;

    if (who->uid == vector->name.uid)
        mode >>= 6;
    else if (access_in_group(who, vector->gid))
        mode >>= 3;
    return mode & (ACCESS_READ | ACCESS_WRITE);
}

bool access_may_see(const struct credentials *who, const struct vector *vector)
{
    return who->uid == vector->name.uid || access_granted(who, vector);
}

gpuc_status access_check(const struct credentials *who, const struct name *name,
                         const struct vector *vector, unsigned wanted, struct error *err)
{
    if (!vector)
        return error_set(err, GPUC_E_NOT_FOUND, "there is no vector '%s'", name->spelling);

    unsigned lacking = wanted & ~access_granted(who, vector);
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
    if (who->uid == 0 || who->uid == name->uid)
        return GPUC_OK;
    return error_set(err, GPUC_E_DENIED, "only the owner of its name space may %s '%s'", verb,
                     name->spelling);
}
