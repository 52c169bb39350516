/* Finds and loads libgpuclient; see library.h. Runs once, with the GIL. */
#include <Python.h>

#include "library.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct library library;

static void *library_open(void)
{
    const char *chosen = getenv("GPUCLIENT_LIBRARY");
    char beside[PATH_MAX];
    Dl_info module;

    if (chosen && chosen[0])
        return dlopen(chosen, RTLD_NOW);

    dladdr(&library, &module);
    const char *slash = strrchr(module.dli_fname, '/');
    snprintf(beside, sizeof beside, "%.*s/libgpuclient.so.1", (int)(slash - module.dli_fname),
             module.dli_fname);
    return dlopen(access(beside, F_OK) == 0 ? beside : "libgpuclient.so.1", RTLD_NOW);
}

bool library_load(void)
{
    void *handle = library_open();
    struct link_map *map;

    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0)
        goto fail;
    library.path = map->l_name;

#define FIND(name) (*(void **)&library.name = dlsym(handle, "gpuc_" #name))
#define REQUIRED(name) \
    if (!FIND(name))   \
        goto fail;
#define OPTIONAL(name) FIND(name);
    LIBRARY_FUNCTIONS(REQUIRED)
    LIBRARY_LATER_FUNCTIONS(OPTIONAL)
    return true;

fail:
    PyErr_Format(PyExc_ImportError, "cannot load libgpuclient: %s", dlerror());
    return false;
}
