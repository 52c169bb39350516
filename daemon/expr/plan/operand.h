/* The values that a program starts from: those of its vectors and its bindings. Loop thread. */
#pragma once

#include "expr/plan/state.h"

/* What the caller has supplied for a variable that has a symbol. */
struct value operand_value(struct plan *plan, const struct variable *variable);

/* What the program last gave the variable, or else its operand. */
struct value variable_value(struct plan *plan, uint32_t variable);
