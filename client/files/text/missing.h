/* The ways in which people mark a value as missing. Any thread. */
#pragma once

#include "files/text/cells.h"

/* For a cell that has text. */
bool cell_is_missing(const struct cell *cell);

/* What Fortran prints for a number that is too wide. It is missing too, unless it underlines a
 * title. */
bool cell_is_stars(const struct cell *cell);
