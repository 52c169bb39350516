/* The commands that move no elements. */
#pragma once

#include "gpuctl/call.h"

int run_chgrp(struct cli_call *call);
int run_chmod(struct cli_call *call);
int run_evict(struct cli_call *call);
int run_prefetch(struct cli_call *call);
int run_mv(struct cli_call *call);
int run_rm(struct cli_call *call);
int run_set(struct cli_call *call);
int run_sync(struct cli_call *call);
int run_wait(struct cli_call *call);
