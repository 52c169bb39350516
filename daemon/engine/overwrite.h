/* The changes that alter a vector's elements in place: write and resize. Loop thread. */
#pragma once

#include "engine/change.h"

gpuc_status change_overwrite(struct write *write, const struct params *params);
gpuc_status change_resize(struct write *write, const struct params *params);
