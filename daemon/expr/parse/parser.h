/* Turns text into a program. Loop thread. */
#pragma once

#include "expr/program.h"

/*
 * `text` may hold any bytes, and `reading` is a set of the ways in program.h. The program keeps its
 * own copy, and starts with one reference.
 */
gpuc_status program_parse(const char *text, size_t size, unsigned reading, struct program **program,
                          struct error *err);

/* False if PROGRAM_NP_IS_TAKEN can make no difference to the text. It is quick. */
bool program_may_have_prefix(const char *text, size_t size);
