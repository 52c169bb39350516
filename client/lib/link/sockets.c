/* The sockets in one folder; see sockets.h, and gpuc_list_sockets in gpuclient.h. */
#include "lib/link/sockets.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

void sockets_sibling(char path[PATH_MAX], const char *beside, const char *name)
{
    int folder_length = (int)(basename(beside) - beside);

    snprintf(path, PATH_MAX, "%.*s%s", folder_length, beside, name);
}

/* The list is one allocation: the pointers, and then the paths. */
struct socket_list {
    char **paths;
    size_t n_paths;
    char *end; /* Of the last path. */
};

/* It takes only a socket, and each only once, however many links lead to it. */
static void socket_list_add(struct socket_list *list, const char *path)
{
    struct stat file, listed;

    if (stat(path, &file) != 0 || !S_ISSOCK(file.st_mode))
        return;
    for (size_t i = 0; i < list->n_paths; i++)
        if (stat(list->paths[i], &listed) == 0 && listed.st_dev == file.st_dev &&
            listed.st_ino == file.st_ino)
            return;
    list->paths[list->n_paths++] = list->end;
    list->end = stpcpy(list->end, path) + 1;
}

char **gpuc_list_sockets(const char *socket_path)
{
    struct sockaddr_un own;
    struct error too_long;
    struct dirent **items;
    char path[PATH_MAX];

    if (socket_address(&own, socket_path, &too_long) != GPUC_OK) {
        errno = ENAMETOOLONG;
        return NULL;
    }
    sockets_sibling(path, own.sun_path, ".");

    int n_items = scandir(path, &items, NULL, versionsort);
    if (n_items < 0)
        return NULL;

    size_t most = (size_t)n_items + 1;
    struct socket_list list = { calloc(most, sizeof(char *) + sizeof own.sun_path + NAME_MAX) };
    list.end = list.paths ? (char *)(list.paths + most) : NULL;
    for (int i = 0; i < n_items; i++) {
        const char *name = items[i]->d_name;

        sockets_sibling(path, own.sun_path, name);
        if (list.paths && (fnmatch("*.sock", name, 0) == 0 || strcmp(path, own.sun_path) == 0))
            socket_list_add(&list, path);
        free(items[i]);
    }
    free(items);
    return list.paths;
}
