/* One run of gpuctl: its parsed command line, its connection, and how it reports failure. */
#pragma once

#include "gpuctl/command.h"

struct given_option {
    enum option_id id;
    const char *value; /* "" if it takes none. */
};

struct cli_call {
    const struct cli_command *commands; /* All that there are. */
    const struct cli_command *command;  /* NULL if none was named. */
    const char **operands;
    int n_operands;
    struct given_option *given; /* In order, repeats included. */
    int n_given;
    const char *options[N_OPTIONS]; /* The last value of each, or NULL. */
    gpuc_conn *conn;
};

/* The connection's options, as they were given. call_connect uses them, and prints nothing. */
gpuc_options call_options(const struct cli_call *call);
gpuc_status call_connect(struct cli_call *call);

/* Returns 0 for GPUC_OK. Otherwise it prints the connection's message and returns 1. */
int call_report(const struct cli_call *call, gpuc_status st);

/* Zeroed memory. If there is none, gpuctl restores the terminal and exits with a message. */
void *allocate(size_t size);

/* These print a message, and return the exit status: 1, and 2 for wrong usage. */
int fail(const char *format, ...) FORMAT(1);
int fail_usage(const struct cli_call *call, const char *format, ...) FORMAT(2);

/* List the vectors that have `prefix`, and call `visit` on each page until it fails. */
typedef gpuc_status page_fn(struct cli_call *call, const gpuc_result *page, void *context);
gpuc_status call_each_page(struct cli_call *call, const char *prefix, page_fn *visit,
                           void *context);

/* These return false unless the whole of `text` is valid. Version 0 is read as GPUC_ABSENT. */
bool parse_count(const char *text, uint64_t *count);
bool parse_seconds(const char *text, uint32_t *ms);
bool parse_version(const char *text, uint64_t *if_version);

/* Copy --if-version into the request. Returns 0, or the exit status after printing a message. */
int call_condition(const struct cli_call *call, gpuc_request *request);
