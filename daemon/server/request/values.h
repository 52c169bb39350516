/*
 * Converts one parameter from msgpack, with a function for each kind in wire/methods.def. `key` is
 * for messages. Those that only eval takes are in bindings.h. Loop thread.
 */
#pragma once

#include "server/request/request.h"

#define DECODER(kind)                                                   \
    gpuc_status decode_##kind(struct request *request, const char *key, \
                              const msgpack_object *value, param_##kind *out)

DECODER(number);
DECODER(index);
DECODER(flag);
DECODER(mode);
DECODER(group);
DECODER(name);
DECODER(names);
DECODER(prefix);
DECODER(bytes);
DECODER(program);
DECODER(requests);
DECODER(dtypes);
DECODER(object); /* Leaves it as it is. */

/* A terminated copy of a string that holds no NUL. */
gpuc_status decode_text(struct request *request, const char *key, const msgpack_object *value,
                        const char **text);

/* Fail with "'key' must be ...". */
gpuc_status decode_refuse(struct request *request, const char *key, const char *expected);
