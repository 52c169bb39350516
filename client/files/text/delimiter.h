/* Finds the delimiter of a table from its sample. The caller's thread. */
#pragma once

#include "files/io/input.h"
#include "gpuclient_files.h"

/*
 * The input is at the start of line number `line`. `rival` becomes another delimiter that fits
 * about as well, or 0.
 */
gpuc_status delimiter_find(char *delimiter, char *rival, const struct input *in, uint64_t line,
                           const gpuc_file *file, struct error *err);
