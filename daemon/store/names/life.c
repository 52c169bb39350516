#include "store/names/life.h"

#include <stdlib.h>
#include <string.h>

#include "wire/text.h"

struct creator *creator_new(uid_t uid, pid_t pid, const char *command)
{
    char shown[CREATOR_COMMAND_BYTES + 1];

    text_escape(shown, sizeof shown, command, strlen(command), TEXT_ONE_LINE);

    size_t command_size = strlen(shown) + 1;
    struct creator *creator = malloc(sizeof *creator + command_size);
    if (creator) {
        *creator = (struct creator){ .n_refs = 1, .uid = uid, .pid = pid };
        memcpy(creator->command, shown, command_size);
    }
    return creator;
}

struct creator *creator_ref(struct creator *creator)
{
    if (creator)
        creator->n_refs++;
    return creator;
}

void creator_unref(struct creator *creator)
{
    if (creator && --creator->n_refs == 0)
        free(creator);
}

void life_inherit(struct life *life, const struct life *from)
{
    life->created_us = from->created_us;
    life->modified_us = from->modified_us;
    life->creator = creator_ref(from->creator);
    life->ttl_ms = from->ttl_ms;
    life->is_resident = from->is_resident;
    life->lifeline = lifeline_ref(from->lifeline);
}

void life_deinit(struct life *life)
{
    creator_unref(life->creator);
    lifeline_unref(life->lifeline);
    life->creator = NULL;
    life->lifeline = NULL;
}
