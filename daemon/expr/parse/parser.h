/* Turns text into a program. Loop thread. */
#pragma once

#include "expr/program.h"

/* `text` may hold any bytes. The program keeps its own copy, and starts with one reference. */
gpuc_status program_parse(const char *text, size_t size, bool is_query, struct program **program,
                          struct error *err);
