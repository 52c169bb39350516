/* The tables of commands and options, which drive parsing, help and completion. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include <gpuclient_files.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define FORMAT(format_index) __attribute__((format(printf, format_index, format_index + 1)))

enum { EXIT_USAGE = 2 };

enum option_id {
    OPT_DTYPE,
    OPT_SHAPE,
    OPT_FORMAT,
    OPT_COLUMNS,
    OPT_SKIP,
    OPT_DELIMITER,
    OPT_DECIMAL,
    OPT_BIND,
    OPT_OUTPUT,
    OPT_PREFIX,
    OPT_ALL_USERS,
    OPT_MODE,
    OPT_GROUP,
    OPT_IF_VERSION,
    OPT_AFTER,
    OPT_FORCE,
    OPT_NO_REPLACE,
    OPT_JSON,
    OPT_PROMETHEUS,
    OPT_INTERVAL,
    OPT_COUNT,
    OPT_SOCKET, /* Every command takes this one, and the next two. */
    OPT_TIMEOUT,
    OPT_HELP,
    OPT_VERSION,
    N_OPTIONS,
};

/* What completion offers for a word. */
enum word { WORD_OTHER, WORD_NAME, WORD_FILE, WORD_COMMAND, WORD_GROUP, WORD_DTYPE, WORD_FORMAT };

struct option_spec {
    const char *name;
    char letter;
    const char *value; /* What help calls its value; NULL if it takes none. */
    enum word word;
    const char *summary;
};

struct call;

struct command {
    const char *name;
    int (*run)(struct call *call); /* Gives the exit status. */
    const char *operands;
    int min_operands, max_operands;
    enum word first_word, later_words;
    uint32_t options;    /* A bit for each option_id. */
    uint32_t timeout_ms; /* Without --timeout; 0 for none. */
    const char *summary; /* NULL hides the command. */
    const char *details;
    const char *examples;
};

extern const struct option_spec option_specs[N_OPTIONS];
extern const struct command commands[];
extern const size_t n_commands;

const struct command *command_find(const char *name);
bool command_takes(const struct command *command, enum option_id id);

int run_append(struct call *call);
int run_chgrp(struct call *call);
int run_chmod(struct call *call);
int run_complete(struct call *call);
int run_doctor(struct call *call);
int run_eval(struct call *call);
int run_get(struct call *call);
int run_help(struct call *call);
int run_load(struct call *call);
int run_ls(struct call *call);
int run_mv(struct call *call);
int run_put(struct call *call);
int run_rm(struct call *call);
int run_save(struct call *call);
int run_stats(struct call *call);
int run_top(struct call *call);
int run_wait(struct call *call);

/* Of one command, or for NULL of all. */
void help_print(FILE *out, const struct command *command);
