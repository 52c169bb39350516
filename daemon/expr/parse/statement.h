/* Parses a statement: an assignment, a write in place, or values to return. Loop thread. */
#pragma once

#include "expr/parse/state.h"

void parse_statement(struct parser *p);
