/* The commands that move a file, and what eval shares with them. */
#pragma once

#include "gpuctl/call.h"
#include "gpuctl/progress.h"

/* A file as the command line describes it, with its progress bar. It must not move. */
struct file_transfer {
    gpuc_file file;
    uint64_t shape[GPUC_MAX_DIMS];
    struct progress progress;
};

/* Each of these returns 0, or the exit status after printing a message. */

/* Read the options that describe the file. */
int transfer_init(struct file_transfer *transfer, const struct cli_call *call);

/* Use `path`, or for NULL and "-" `standard_fd`. It refuses to write binary to a terminal. */
int transfer_set_path(struct file_transfer *transfer, const struct cli_call *call, const char *path,
                      int standard_fd);

/* Erase the progress bar, and report `st`. */
int transfer_finish(struct file_transfer *transfer, const struct cli_call *call, gpuc_status st);

int run_append(struct cli_call *call);
int run_cp(struct cli_call *call);
int run_write(struct cli_call *call);
int run_get(struct cli_call *call);
int run_load(struct cli_call *call);
int run_put(struct cli_call *call);
int run_save(struct cli_call *call);
