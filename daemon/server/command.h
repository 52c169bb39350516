/* The table of methods, which drives dispatch, validation, `hello` and `stats`. */
#pragma once

#include "server/params.h"

struct request;

/* A task's first step. The parameters are checked, and `request->result` is an open map. */
typedef gpuc_status command_fn(struct request *request);

enum command_flag {
    COMMAND_ALWAYS = 1,   /* It works while the store is unavailable. */
    COMMAND_ALONE = 2,    /* It may not be in a batch. */
    COMMAND_OVERLAPS = 4, /* With a buffer, it need not wait for others of its kind. */
};

struct command {
    const char *name;
    command_fn *run;
    struct signature signature;
    unsigned flags;
    enum change_kind change; /* For those that `run` as a write. */
};

extern const struct command commands[];
extern const size_t n_commands;

const struct command *command_find(const msgpack_object *method);

command_fn cmd_batch;            /* batch.c */
command_fn cmd_ls;               /* listing.c */
command_fn cmd_hello, cmd_stats; /* stats.c */
