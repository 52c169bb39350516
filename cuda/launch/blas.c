#include "launch/blas.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "service/log.h"
#include "wire/type.h"

#define WITHOUT_IT "products of matrices use a slower kernel"

void blas_init(struct blas *blas)
{
    *blas = (struct blas){ .mutex = PTHREAD_MUTEX_INITIALIZER };
}

#if __has_include(<cublasLt.h>)
#include <cublasLt.h>

#define BLAS_CALLS(X)                       \
    X(cublasLtCreate)                       \
    X(cublasLtDestroy)                      \
    X(cublasLtMatmul)                       \
    X(cublasLtMatmulAlgoGetHeuristic)       \
    X(cublasLtMatmulDescCreate)             \
    X(cublasLtMatmulDescDestroy)            \
    X(cublasLtMatmulDescSetAttribute)       \
    X(cublasLtMatmulPreferenceCreate)       \
    X(cublasLtMatmulPreferenceDestroy)      \
    X(cublasLtMatmulPreferenceSetAttribute) \
    X(cublasLtMatrixLayoutCreate)           \
    X(cublasLtMatrixLayoutDestroy)          \
    X(cublasLtMatrixLayoutSetAttribute)

struct blas_library {
#define X(name) __typeof__(name) *(name);
    BLAS_CALLS(X)
#undef X
    cublasLtHandle_t handle;
};

/*
 * cuBLAS lays matrices out by columns, so to it each of ours is its own transpose. It is therefore
 * asked for B'A', and its A is our second input. These arrays are in our order, with the output
 * last.
 */
struct description {
    cublasLtMatmulDesc_t product;
    cublasLtMatrixLayout_t layouts[3];
    cublasLtMatmulPreference_t preference;
    cublasLtMatmulHeuristicResult_t choice;
};

#define SET(kind, object, attribute, type, value)                                           \
    (lt->cublasLt##kind##SetAttribute(object, attribute, &(type){ value }, sizeof(type)) == \
     CUBLAS_STATUS_SUCCESS)

static cudaDataType_t data_type(gpuc_dtype dtype)
{
    if (dtype == GPUC_F16 || dtype == GPUC_BF16)
        return dtype == GPUC_F16 ? CUDA_R_16F : CUDA_R_16BF;
    return dtype == GPUC_F32 ? CUDA_R_32F : CUDA_R_64F;
}

static bool describe_matrix(const struct blas_library *lt, struct description *to,
                            const struct ir_step *step, const struct blas_call *call, int which)
{
    static const cublasLtMatmulPreferenceAttributes_t alignments[] = {
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
        CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
    };
    const struct ir_matmul *shape = &step->matmul;
    gpuc_dtype dtype = step->outputs[0].dtype;
    uint64_t n_rows = which == 1 ? shape->n_inner : shape->n_rows;
    uint64_t n_columns = which == 0 ? shape->n_inner : shape->n_columns;
    bool by_columns = which < 2 && shape->by_columns[which];
    uint64_t n_lines = by_columns ? n_columns : n_rows,
             line_items = by_columns ? n_rows : n_columns;
    uint64_t stride = which < 2 ? ir_matmul_strides(step, which).matrix : n_rows * n_columns;
    uint64_t bits = call->addresses[which] | line_items * dtype_bytes(dtype) | IR_BUFFER_ALIGN;
    cublasLtMatrixLayout_t *layout = &to->layouts[which];

    return max_u64(max_u64(n_rows, n_columns), shape->n_products) <= INT32_MAX &&
           !lt->cublasLtMatrixLayoutCreate(layout, data_type(dtype), line_items, n_lines,
                                           (int64_t)line_items) &&
           SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t,
               (int32_t)shape->n_products) &&
           SET(MatrixLayout, *layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t,
               (int64_t)stride) &&
           SET(MatmulPreference, to->preference, alignments[which], uint32_t,
               (uint32_t)(bits & -bits)) &&
           (which < 2 ||
            SET(MatmulPreference, to->preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
                uint32_t, (uint32_t)(bits & -bits)));
}

/* CUBLAS_COMPUTE_32F rules out TF32, and the mask rules out partial sums in a narrower type. */
static bool describe(const struct blas_library *lt, struct description *to,
                     const struct ir_step *step, const struct blas_call *call)
{
    bool is_f64 = step->outputs[0].dtype == GPUC_F64;
    const bool *by_columns = step->matmul.by_columns;
    int n_choices = 0;

    return !lt->cublasLtMatmulDescCreate(&to->product,
                                         is_f64 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F,
                                         is_f64 ? CUDA_R_64F : CUDA_R_32F) &&
           SET(MatmulDesc, to->product, CUBLASLT_MATMUL_DESC_TRANSA, int32_t,
               by_columns[1] ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           SET(MatmulDesc, to->product, CUBLASLT_MATMUL_DESC_TRANSB, int32_t,
               by_columns[0] ? CUBLAS_OP_T : CUBLAS_OP_N) &&
           !lt->cublasLtMatmulPreferenceCreate(&to->preference) &&
           SET(MatmulPreference, to->preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, uint64_t,
               call->workspace_bytes) &&
           SET(MatmulPreference, to->preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
               uint32_t, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE) &&
           describe_matrix(lt, to, step, call, 0) && describe_matrix(lt, to, step, call, 1) &&
           describe_matrix(lt, to, step, call, 2) &&
           !lt->cublasLtMatmulAlgoGetHeuristic(lt->handle, to->product, to->layouts[1],
                                               to->layouts[0], to->layouts[2], to->layouts[2],
                                               to->preference, 1, &to->choice, &n_choices) &&
           n_choices;
}

static void description_free(const struct blas_library *lt, struct description *description)
{
    for (size_t i = 0; i < ARRAY_LEN(description->layouts); i++)
        if (description->layouts[i])
            lt->cublasLtMatrixLayoutDestroy(description->layouts[i]);
    if (description->preference)
        lt->cublasLtMatmulPreferenceDestroy(description->preference);
    if (description->product)
        lt->cublasLtMatmulDescDestroy(description->product);
}

static void *pointer_of(uint64_t address)
{
    return (void *)(uintptr_t)address;
}

bool blas_multiply(const struct blas *blas, const struct ir_step *step,
                   const struct blas_call *call)
{
    static const float one_f32 = 1;
    static const double one_f64 = 1, zero = 0; /* Its first bytes are a float's 0 too. */
    const void *one = step->outputs[0].dtype == GPUC_F64 ? (const void *)&one_f64 : &one_f32;
    const struct blas_library *lt = blas->library;
    struct description is = { 0 };
    void *out = pointer_of(call->addresses[2]);

    if (!lt)
        return false;

    bool queued =
        describe(lt, &is, step, call) &&
        !lt->cublasLtMatmul(lt->handle, is.product, one, pointer_of(call->addresses[1]),
                            is.layouts[1], pointer_of(call->addresses[0]), is.layouts[0], &zero,
                            out, is.layouts[2], out, is.layouts[2], &is.choice.algo,
                            pointer_of(call->workspace), call->workspace_bytes, call->stream);
    description_free(lt, &is);
    return queued;
}

/*
 * If it fails, dlerror says why. The library stays loaded, since it has handlers that run at exit.
 */
static bool library_open(struct blas_library *lt)
{
    static const struct {
        const char *name;
        size_t offset;
    } calls[] = {
#define X(name) { #name, offsetof(struct blas_library, name) },
        BLAS_CALLS(X)
#undef X
    };
    void *library = dlopen(CUBLASLT_SONAME, RTLD_LAZY);

    if (!library && !(library = dlopen(TOOLKIT_FOLDER "/" CUBLASLT_SONAME, RTLD_LAZY)))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(calls); i++) {
        void *address = dlsym(library, calls[i].name);

        if (!address)
            return false;
        memcpy((char *)lt + calls[i].offset, (const void *)&address, sizeof address);
    }
    return true;
}

static struct blas_library *library_new(const struct ir_step *step)
{
    struct blas_library *lt = calloc(1, sizeof *lt);
    bool is_open = lt && library_open(lt);
    struct description first = { 0 };

    if (!is_open || lt->cublasLtCreate(&lt->handle)) {
        log_warning("cannot load " CUBLASLT_SONAME ", so " WITHOUT_IT ": %s",
                    lt && !is_open ? dlerror() : "it does not start");
        free(lt);
        return NULL;
    }
    describe(lt, &first, step, &(struct blas_call){ 0 });
    description_free(lt, &first);
    return lt;
}

static void library_free(struct blas_library *lt)
{
    if (lt)
        lt->cublasLtDestroy(lt->handle);
    free(lt);
}

#else

bool blas_multiply(const struct blas *blas, const struct ir_step *step,
                   const struct blas_call *call)
{
    (void)blas, (void)step, (void)call;
    return false;
}

static struct blas_library *library_new(const struct ir_step *step)
{
    (void)step;
    log_warning("this build had no cublasLt.h, so " WITHOUT_IT);
    return NULL;
}

static void library_free(struct blas_library *lt)
{
    (void)lt;
}

#endif

void blas_load(struct blas *blas, const struct ir_step *step)
{
    pthread_mutex_lock(&blas->mutex);
    if (!blas->is_settled)
        blas->library = library_new(step);
    blas->is_settled = true;
    pthread_mutex_unlock(&blas->mutex);
}

void blas_deinit(struct blas *blas)
{
    library_free(blas->library);
    pthread_mutex_destroy(&blas->mutex);
}
