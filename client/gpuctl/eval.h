/* gpuctl eval and query. */
#pragma once

#include "gpuctl/call.h"

int run_eval(struct cli_call *call);
int run_query(struct cli_call *call);
