/* What a program's identifiers stand for: the converters that fill a gpuc_request's `bindings`. */
#pragma once

#include "keywords.h"

/* A dict of identifiers and what they stand for. */
keyword_fn as_bindings;

/* None, or a dict of identifiers and the versions that they must have. It follows as_bindings. */
keyword_fn as_binding_versions;
