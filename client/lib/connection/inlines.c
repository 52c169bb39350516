/* Gives the header's inline functions a symbol each. */
#pragma GCC diagnostic ignored "-Wmissing-prototypes"
#define GPUC_INLINE GPUC_API
#include "gpuclient.h"
