/* From a GPU's number or UUID to a socket. See gpu_choice.h. */
#include "lib/link/gpu_choice.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "lib/link/sockets.h"

enum {
    GPU_TEXT_BYTES = 96, /* What NVML wants for a UUID. */
    UUID_PREFIX_BYTES = sizeof "GPU-" - 1,
    UUID_LENGTH = 36,
    FIRST_PATIENCE_MS = 100,
    ROUNDS_FOR_RIVALS = 4,
};

static bool consists_of(const char *text, const char *characters)
{
    return text[0] && !text[strspn(text, characters)];
}

static bool is_number(const char *text)
{
    return consists_of(text, "0123456789") && strlen(text) < 10;
}

/* The digits of a UUID, or of the start of one. NULL if `text` is neither. */
static const char *uuid_digits(const char *text)
{
    bool has_prefix = strncasecmp(text, "GPU-", UUID_PREFIX_BYTES) == 0 ||
                      strncasecmp(text, "MIG-", UUID_PREFIX_BYTES) == 0;
    const char *digits = has_prefix ? text + UUID_PREFIX_BYTES : text;

    return consists_of(digits, "0123456789abcdefABCDEF-") && strchr(text + 1, '-') ? digits : NULL;
}

/* The visible GPU */

/*
 * Slurm and container runtimes hide the other cards, and number the rest from 0. So such a number
 * says nothing about the socket, and only the driver knows which card it means. With no driver in
 * reach nothing is hidden, and the number stays.
 */
static gpuc_status number_to_uuid(char gpu[GPU_TEXT_BYTES], struct error *err)
{
    void *nvml = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL), *card;
    int (*init)(void), (*shut_down)(void), (*get_card)(unsigned, void **);
    int (*get_uuid)(void *, char *, unsigned);
    unsigned number = (unsigned)strtoul(gpu, NULL, 10);

    if (!nvml)
        return GPUC_OK;
    *(void **)&init = dlsym(nvml, "nvmlInit_v2");
    *(void **)&shut_down = dlsym(nvml, "nvmlShutdown");
    *(void **)&get_card = dlsym(nvml, "nvmlDeviceGetHandleByIndex_v2");
    *(void **)&get_uuid = dlsym(nvml, "nvmlDeviceGetUUID");

    int failure = init && shut_down && get_card && get_uuid ? init() : -1;
    if (!failure) {
        failure = get_card(number, &card);
        if (!failure)
            failure = get_uuid(card, gpu, GPU_TEXT_BYTES);
        shut_down();
    }
    if (!failure)
        return GPUC_OK;
    return error_set(err, GPUC_E_DEVICE,
                     "the driver shows this process no GPU %u (NVML error %d); see nvidia-smi -L",
                     number, failure);
}

/* The number or the UUID of the first GPU that CUDA would show this process. */
static gpuc_status first_visible(char gpu[GPU_TEXT_BYTES], struct error *err)
{
    const char *list = secure_getenv("CUDA_VISIBLE_DEVICES");
    const char *first = list ? list + strspn(list, " ") : "0";

    snprintf(gpu, GPU_TEXT_BYTES, "%.*s", (int)strcspn(first, ", "), first);
    if (is_number(gpu))
        return number_to_uuid(gpu, err);
    if (uuid_digits(gpu))
        return GPUC_OK;
    return error_set(err, GPUC_E_NOT_FOUND, "$CUDA_VISIBLE_DEVICES names no GPU: it is '%s'", list);
}

/* Asking the daemons */

struct gpu_search {
    const char *gpu, *digits;
    greet_fn *greet;
    char **paths; /* Those that have yet to answer or to fail. */
    const char *found;
    unsigned n_rounds;     /* Those that have ended since it was found. */
    struct error obstacle; /* Why a daemon could not be asked, if one could not. */
};

static bool gpu_search_is_over(const struct gpu_search *search)
{
    /* The start of a UUID must fit one daemon alone, so the others are asked too, for a while. */
    return !search->paths[0] || (search->found && (strlen(search->digits) >= UUID_LENGTH ||
                                                   search->n_rounds == ROUNDS_FOR_RIVALS));
}

static gpuc_status gpu_search_round(struct gpu_search *search, uint32_t patience_ms,
                                    struct error *err)
{
    char **silent = search->paths;

    for (char **path = search->paths; *path && !gpu_search_is_over(search); path++) {
        struct greeting greeting;
        gpuc_status st = search->greet(*path, patience_ms, &greeting, &search->obstacle);
        const char *digits = st == GPUC_OK ? uuid_digits(greeting.uuid) : NULL;

        if (st == GPUC_E_TIMEOUT)
            *silent++ = *path;
        if (!digits || strncasecmp(digits, search->digits, strlen(search->digits)) != 0)
            continue;
        if (search->found)
            return error_set(err, GPUC_E_INVALID, "'%s' fits the GPUs of both '%s' and '%s'",
                             search->gpu, search->found, *path);
        search->found = *path;
    }
    *silent = NULL;
    search->n_rounds += search->found != NULL;
    return GPUC_OK;
}

/* Each round waits twice as long, so a daemon that hangs hardly delays the others' clients. */
static gpuc_status gpu_search_run(struct gpu_search *search, uint32_t timeout_ms, struct error *err)
{
    uint64_t deadline_ns = time_after_ms(clock_now_ns(), timeout_ms);
    uint32_t patience_ms = (uint32_t)min_u64(FIRST_PATIENCE_MS, timeout_ms);
    gpuc_status st;

    do {
        st = gpu_search_round(search, patience_ms, err);
        patience_ms = (uint32_t)min_u64(2 * (uint64_t)patience_ms, max_u64(timeout_ms / 8, 1));
    } while (st == GPUC_OK && !gpu_search_is_over(search) && clock_now_ns() < deadline_ns);
    return st;
}

static gpuc_status find_by_uuid(struct link *link, const char *gpu, greet_fn *greet,
                                struct error *err)
{
    struct gpu_search search = { gpu, uuid_digits(gpu), greet };
    char folder[PATH_MAX];

    sockets_sibling(folder, link->address.sun_path, "");
    if (!(search.paths = gpuc_list_sockets(link->address.sun_path)))
        return error_set(err, GPUC_E_DISCONNECTED, "cannot list the sockets in '%s': %m", folder);

    gpuc_status st = gpu_search_run(
        &search, (uint32_t)min_u64(link->options.timeout_ms, FIRST_GREETING_MS), err);
    if (st == GPUC_OK && search.found)
        st = socket_address(&link->address, search.found, err);
    else if (st == GPUC_OK && search.paths[0])
        st = error_set(err, GPUC_E_DISCONNECTED,
                       "no daemon in '%s' says that it has %s, and '%s' "
                       "does not answer",
                       folder, gpu, search.paths[0]);
    else if (st == GPUC_OK)
        st = error_set(err, GPUC_E_DISCONNECTED, "no daemon in '%s' says that it has %s%s%s",
                       folder, gpu, search.obstacle.code ? "; " : "", search.obstacle.message);
    free(search.paths);
    return st;
}

static gpuc_status find_gpu(struct link *link, const char *gpu, greet_fn *greet, struct error *err)
{
    char visible[GPU_TEXT_BYTES], name[32], path[PATH_MAX];

    if (strcmp(gpu, "visible") == 0) {
        if (first_visible(visible, err) != GPUC_OK)
            return err->code;
        gpu = visible;
    }
    if (uuid_digits(gpu))
        return find_by_uuid(link, gpu, greet, err);
    if (!is_number(gpu))
        return error_set(
            err, GPUC_E_INVALID,
            "'%s' names no GPU: give a number, a UUID from nvidia-smi -L, or 'visible'", gpu);

    snprintf(name, sizeof name, "%lu.sock", strtoul(gpu, NULL, 10));
    sockets_sibling(path, link->address.sun_path, name);
    return socket_address(&link->address, path, err);
}

gpuc_status gpu_choice_apply(struct link *link, greet_fn *greet, struct error *err)
{
    const char *gpu = link->options.gpu;

    /* A connection that is made from these options names its own socket. */
    link->options.gpu = NULL;
    if (!gpu && !link->options.socket_path) {
        gpu = secure_getenv("GPUSTAGE_GPU");
        gpu = gpu && *gpu ? gpu : NULL;
    }

    gpuc_status st = gpu ? find_gpu(link, gpu, greet, err) : GPUC_OK;
    if (st != GPUC_OK)
        link->address = (struct sockaddr_un){ 0 };
    return st;
}
