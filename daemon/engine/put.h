/* The changes that give a name new elements, in new memory. Loop thread. */
#pragma once

#include "engine/change.h"

gpuc_status change_create(struct write *write, const struct params *params);
gpuc_status change_put(struct write *write, const struct params *params);
