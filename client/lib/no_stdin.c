/*
 * Lets jansson's archive be linked into the shared library, as a wheel needs. Debian builds it for
 * programs, and all that stands in the way is json_loadf's use of `stdin`, to name its input in a
 * message. The linker sends that here; the library never calls json_loadf.
 */
#include <stdio.h>

__attribute__((visibility("hidden"))) FILE *const __wrap_stdin = NULL;
