/*
 * What a vector has beside its elements, and a request may set: its mode, group, ttl, lifeline and
 * file. Only the owner of its name space may set any, and a vector that is replaced keeps its own.
 * Loop thread.
 */
#pragma once

#include "engine/engine.h"
#include "engine/params.h"

/* What a request has given, apart from its message, so that it can be kept. */
struct attributes {
    struct maybe mode, gid, ttl_ms, resident, temporary, durable;
};

static inline struct attributes attributes_of(const struct params *params)
{
    return (struct attributes){ params->mode,     params->gid,       params->ttl_ms,
                                params->resident, params->temporary, params->durable };
}

/* Refuse attributes that the caller may not give to this name. */
gpuc_status attributes_check(struct task *task, const struct name *name, struct attributes given);

/*
 * Start a draft with the attributes and the history of `former`, or if that is NULL as a new one.
 */
gpuc_status attributes_init(struct task *task, struct vector *draft, const struct vector *former);

/* Waits, if the draft stops being durable. Checks them, and gives them to a draft. */
gpuc_status attributes_set(struct task *task, const struct name *name, struct vector *draft,
                           struct attributes given);

/* Say what the caller's command line is, for the vectors that it makes from here on. */
gpuc_status caller_set_command(struct caller *caller, const char *command, struct error *err);
