/* The options that set a vector's attributes, for `set` and for each command that makes vectors. */
#pragma once

#include "gpuctl/call.h"

/* Copy those that were given into the request. Returns 0, or the exit status after a message. */
int call_attributes(const struct cli_call *call, gpuc_request *request);

bool call_has_attributes(const struct cli_call *call);
