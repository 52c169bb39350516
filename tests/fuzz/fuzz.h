/* What every fuzzer has. */
#pragma once

#include <stdint.h>

#include "support/require.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
