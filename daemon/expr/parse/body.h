/* Parses a function of the prelude: see functions/prelude.h. Loop thread. */
#pragma once

#include "expr/parse/state.h"

/* The tokens start after the bracket that opens its parameters. */
void parse_body(struct parser *p);
