/*
 * The change that adds rows to the end of a vector, and with `keep` drops its first. Loop thread.
 */
#pragma once

#include "engine/change.h"

gpuc_status change_append(struct write *write, const struct params *params);
