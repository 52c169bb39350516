#include "compile/compiler.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "compile/source.h"

/* NumPy rounds each operation, so none may be fused. Division and roots are exact by default. */
#define COMPILER_OPTIONS \
    "--std=c++17", "--fmad=false", "--device-int128", "--minimal", "--disable-warnings"

void compiler_init(struct kernel_compiler *compiler, unsigned architecture)
{
    *compiler = (struct kernel_compiler){ .architecture = architecture,
                                          .mutex = PTHREAD_MUTEX_INITIALIZER };
}

/* The library stays loaded, since it has registered handlers that run at exit. */
void compiler_deinit(struct kernel_compiler *compiler)
{
    pthread_mutex_destroy(&compiler->mutex);
}

/* Machine code for a card that NVRTC knows. Otherwise PTX for the newest before it that it does. */
static gpuc_status compiler_choose_target(struct kernel_compiler *compiler, struct error *err)
{
    int n_known = 0;
    unsigned best = 0;

    compiler->nvrtcGetNumSupportedArchs(&n_known);
    int *known = calloc((size_t)n_known, sizeof(*known));
    if (!known)
        return error_no_memory(err);
    compiler->nvrtcGetSupportedArchs(known); /* In rising order. */
    for (int i = 0; i < n_known && (unsigned)known[i] <= compiler->architecture; i++)
        best = (unsigned)known[i];
    free(known);

    if (!best)
        return error_set(err, GPUC_E_DEVICE,
                         "a card of compute capability %u.%u is too old for " NVRTC_SONAME,
                         compiler->architecture / 10, compiler->architecture % 10);
    compiler->makes_ptx = best != compiler->architecture;
    snprintf(compiler->target, sizeof(compiler->target), "--gpu-architecture=%s_%u",
             compiler->makes_ptx ? "compute" : "sm", best);
    return GPUC_OK;
}

/*
 * NVRTC opens its builtins by their bare name when it compiles. If the loader could not find NVRTC,
 * it will not find those either, unless they are loaded already. NVRTC reports their absence.
 */
static void compiler_preload_builtins(const struct kernel_compiler *compiler)
{
    char path[sizeof(TOOLKIT_FOLDER) + 64];
    int major = 0;
    int minor = 0;

    compiler->nvrtcVersion(&major, &minor);
    snprintf(path, sizeof(path), "%s/libnvrtc-builtins.so.%d.%d", TOOLKIT_FOLDER, major, minor);
    dlopen(path, RTLD_LAZY);
}

static void compiler_identify(struct kernel_compiler *compiler)
{
    static const char *const options[] = { COMPILER_OPTIONS };
    uint64_t hash = 0;
    int major = 0;
    int minor = 0;

    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        hash = XXH64(options[i], strlen(options[i]), hash);
    for (int i = 0; i < source_file_count; i++)
        hash = XXH64(source_file_texts[i], strlen(source_file_texts[i]), hash);
    compiler->nvrtcVersion(&major, &minor);
    snprintf(compiler->identity, sizeof(compiler->identity), "NVRTC %d.%d %s %016" PRIx64, major,
             minor, compiler->target, hash);
}

static gpuc_status compiler_open_library(struct kernel_compiler *compiler, struct error *err)
{
    static const struct {
        const char *name;
        size_t offset;
    } calls[] = {
#define X(name) { #name, offsetof(struct kernel_compiler, name) },
        COMPILER_CALLS(X)
#undef X
    };

    /* Try the system's own first, and then the toolkit's folder, which the loader often lacks. */
    void *library = dlopen(NVRTC_SONAME, RTLD_LAZY);
    bool by_path = !library;
    if (by_path)
        library = dlopen(TOOLKIT_FOLDER "/" NVRTC_SONAME, RTLD_LAZY);
    if (!library)
        return error_set(err, GPUC_E_DEVICE,
                         "cannot load " NVRTC_SONAME ", the CUDA Toolkit's run-time compiler: %s",
                         dlerror());

    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        void *address = dlsym(library, calls[i].name);

        if (!address) {
            dlclose(library);
            return error_set(err, GPUC_E_DEVICE, NVRTC_SONAME " lacks %s", calls[i].name);
        }
        memcpy((char *)compiler + calls[i].offset, &address, sizeof(address));
    }
    if (by_path)
        compiler_preload_builtins(compiler);
    if (compiler_choose_target(compiler, err))
        return err->code;
    compiler->library = library;
    compiler_identify(compiler);
    return GPUC_OK;
}

gpuc_status compiler_load(struct kernel_compiler *compiler, struct error *err)
{
    pthread_mutex_lock(&compiler->mutex);
    gpuc_status st = compiler->library ? GPUC_OK : compiler_open_library(compiler, err);
    pthread_mutex_unlock(&compiler->mutex);
    return st;
}

static nvrtcResult compiler_take_image(const struct kernel_compiler *compiler, nvrtcProgram program,
                                       struct kernel_image *image)
{
    nvrtcResult result = compiler->makes_ptx ? compiler->nvrtcGetPTXSize(program, &image->size)
                                             : compiler->nvrtcGetCUBINSize(program, &image->size);

    if (result)
        return result;
    image->bytes = malloc(image->size);
    if (!image->bytes)
        return NVRTC_ERROR_OUT_OF_MEMORY;
    result = compiler->makes_ptx ? compiler->nvrtcGetPTX(program, image->bytes)
                                 : compiler->nvrtcGetCUBIN(program, image->bytes);
    if (result) {
        free(image->bytes);
        image->bytes = NULL;
    }
    return result;
}

static gpuc_status compiler_fail(const struct kernel_compiler *compiler, nvrtcProgram program,
                                 nvrtcResult result, struct error *err)
{
    size_t size = 0;

    if (result == NVRTC_ERROR_OUT_OF_MEMORY)
        return error_no_memory(err);

    char *log = program && !compiler->nvrtcGetProgramLogSize(program, &size) ? malloc(size) : NULL;
    bool has_log = log && !compiler->nvrtcGetProgramLog(program, log);
    error_set(err, GPUC_E_DEVICE, "cannot compile a kernel: %s\n%s",
              compiler->nvrtcGetErrorString(result), has_log ? log : "");
    free(log);
    return err->code;
}

gpuc_status compiler_compile(const struct kernel_compiler *compiler, const char *source,
                             struct kernel_image *image, struct error *err)
{
    const char *const options[] = { compiler->target, COMPILER_OPTIONS };
    nvrtcProgram program = NULL;
    nvrtcResult result = compiler->nvrtcCreateProgram(
        &program, source, "generated.cu", source_file_count, source_file_texts, source_file_names);

    if (!result)
        result = compiler->nvrtcCompileProgram(program, ARRAY_LEN(options), options);
    if (!result)
        result = compiler_take_image(compiler, program, image);

    gpuc_status st = result ? compiler_fail(compiler, program, result, err) : GPUC_OK;
    if (program)
        compiler->nvrtcDestroyProgram(&program);
    return st;
}
