/*
 * What a name means where it is no variable: a function, or something with NumPy's prefix. For a
 * name that means nothing, this has the advice. Loop thread.
 */
#pragma once

#include "expr/parse/state.h"

/* NULL if there is none. A function of the prelude is parsed later, after the program. */
const struct function *name_find_function(struct parser *p, const char *name,
                                          enum function_form form);

/*
 * Each of these steps past a name at the next token, with its dots, or else gives NULL or false and
 * reads nothing. They take a function before its bracket; `np.pi` and the like; and `add.at` and
 * its kin, for which the result is "add".
 */
const struct function *name_read_function(struct parser *p);
bool name_read_constant(struct parser *p, struct value *constant);
const char *name_read_at(struct parser *p);

/* Whether the call that starts at this token has the prefix, and a method has the same name. */
bool name_may_be_method(struct parser *p, const struct token *start,
                        const struct function *function);

/* The function that `token` names after a value and a dot. It fails if there is none. */
const struct function *name_need_member(struct parser *p, const struct token *token,
                                        enum function_form form);

/* For a keyword that a function lacks: the one that is likely meant, or NULL. */
const char *name_suggest_keyword(const struct function *function, const char *keyword);
