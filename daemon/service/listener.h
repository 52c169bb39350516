/* The listening socket, and the file that names it. Before any thread starts. */
#pragma once

#include <stdbool.h>

#include "wire/socket.h"

struct listener {
    int fd; /* Non-blocking and close-on-exec; -1 if there is none. */
    struct sockaddr_un address;
    ino_t inode; /* Of the file, if this process made it; else 0. */
};

/*
 * Listen on `path`, or for NULL on the default socket, with mode 0660. Makes the folder if need be.
 * Replaces a socket that nobody listens on, and nothing else.
 */
gpuc_status listener_open(struct listener *listener, const char *path, struct error *err);

/* Take over an inherited descriptor, if it is a listening Unix stream socket. */
bool listener_adopt(struct listener *listener, int fd);

void listener_close(struct listener *listener);
