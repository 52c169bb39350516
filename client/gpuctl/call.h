/* One run of gpuctl: its parsed command line, its connection, and how it reports failure. */
#pragma once

#include "command.h"

struct given_option {
    enum option_id id;
    const char *value; /* "" if it takes none. */
};

struct call {
    const struct command *command;
    const char **operands;
    int n_operands;
    struct given_option *given; /* In order, repeats included. */
    int n_given;
    const char *options[N_OPTIONS]; /* The last value of each, or NULL. */
    gpuc_conn *conn;
};

/* 0, or the exit status after a message. Deinit either way. */
int call_parse(struct call *call, int argc, char **argv);
void call_deinit(struct call *call);

/* Connect with the options that were given. It prints nothing. */
gpuc_status call_connect(struct call *call);

/* 0 for GPUC_OK; else 1, after printing the connection's message. */
int call_report(const struct call *call, gpuc_status st);

/* These print a message, and give the exit status. */
int fail(const char *format, ...) FORMAT(1);
int fail_usage(const struct call *call, const char *format, ...) FORMAT(2);

/* Visit each page of the vectors that have `prefix`, until one gives other than GPUC_OK. */
typedef gpuc_status page_fn(struct call *call, const gpuc_result *page, void *context);
gpuc_status call_each_page(struct call *call, const char *prefix, page_fn *visit, void *context);

/* Whether all of `text` is such a value. */
bool parse_count(const char *text, uint64_t *count);
bool parse_seconds(const char *text, uint32_t *ms);
bool parse_mode(const char *text, uint32_t *mode);
bool parse_version(const char *text, uint64_t *if_version);

/* Set the mode, group and if_version that were given. 0, or the exit status after a message. */
int call_sharing(const struct call *call, gpuc_request *request);
int call_condition(const struct call *call, gpuc_request *request);
