/*
 * The functions that are written in the language itself, in the files of ../prelude. Any thread.
 *
 * A definition starts a line with `def` for f(a), `method` for a.f() or `attribute` for a.f, and is
 * otherwise as in Python. A line `@method` or `@attribute` gives a `def` that form too. A body has
 * the language's statements, and these too:
 *
 *   if, elif, else   The planner takes one branch, so a condition on an array waits for the device.
 *                    A condition may have `not`, `and` and `or`.
 *   is, is not       compare what are not arrays: None, strings, numbers, and tuples of those.
 *   return, raise    end the call. What is raised is a call of _fail.
 *
 * Every name in a body is a temporary. A body writes in place only to arrays that it has made.
 * There are no loops, but a function may call itself. Only the prelude can call a function whose
 * name starts with `_`.
 */
#pragma once

#include "expr/code.h"

extern const char prelude_text[];

/* These point into the text. */
struct definition {
    const char *signature; /* It follows the opening bracket. NULL if there is no such function. */
    size_t signature_bytes;
    size_t size_bytes; /* From the signature to the end of the body. */
};

struct definition prelude_find(const char *name, enum function_form form);
