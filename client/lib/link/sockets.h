/* The sockets of the daemons that share a folder, one for each GPU. Any thread. */
#pragma once

#include <limits.h>

#include "wire/socket.h"

/* The path of the file `name` in the folder of the socket `beside`. */
void sockets_sibling(char path[PATH_MAX], const char *beside, const char *name);
