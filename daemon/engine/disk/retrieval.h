/*
 * Reading a block whose bytes are only on the disk. Whole chunks go to a pinned buffer, and only
 * once their checksums hold do the wanted bytes go on, to the device or to the client. Loop thread.
 */
#pragma once

#include "engine/engine.h"

/* A damaged file makes its vector lost. A disk that fails to answer is just GPUC_E_IO. */
image_read_fn retrieve_from_disk;
