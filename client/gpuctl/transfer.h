/* A file as the command line describes it, with its progress bar. */
#pragma once

#include "call.h"
#include "progress.h"

struct transfer {
    gpuc_file file;
    uint64_t shape[GPUC_MAX_DIMS];
    struct progress progress;
};

/* Read the options on formats and shapes. 0, or the exit status after a message. */
int transfer_init(struct transfer *transfer, const struct call *call);

/* Aim at `path`, or for NULL and "-" at `standard_fd`. Finish the progress afterwards. */
void transfer_aim(struct transfer *transfer, const char *path, int standard_fd);

/* 0, or the exit status after a message if bytes would be written to a terminal. */
int transfer_check_terminal(const struct transfer *transfer, const struct call *call);
