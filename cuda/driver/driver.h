/*
 * The CUDA driver and one device's context. Entry points are fetched at run time, so that the
 * daemon starts where there is no driver. Any thread but the loop's.
 */
#pragma once

#include <cuda.h>

#include "backend/backend.h"

/* cuda.h maps some of these names to their current versions, and then the members' names follow. */
#define DRIVER_CALLS(X)               \
    X(cuCtxSetCurrent)                \
    X(cuDeviceGet)                    \
    X(cuDeviceGetAttribute)           \
    X(cuDeviceGetCount)               \
    X(cuDeviceGetName)                \
    X(cuDeviceGetPCIBusId)            \
    X(cuDeviceGetUuid)                \
    X(cuDevicePrimaryCtxRelease)      \
    X(cuDevicePrimaryCtxRetain)       \
    X(cuDeviceTotalMem)               \
    X(cuEventCreate)                  \
    X(cuEventDestroy)                 \
    X(cuEventQuery)                   \
    X(cuEventRecord)                  \
    X(cuGetErrorName)                 \
    X(cuGetErrorString)               \
    X(cuLaunchKernel)                 \
    X(cuMemAddressFree)               \
    X(cuMemAddressReserve)            \
    X(cuMemAlloc)                     \
    X(cuMemCreate)                    \
    X(cuMemExportToShareableHandle)   \
    X(cuMemFree)                      \
    X(cuMemFreeHost)                  \
    X(cuMemGetAllocationGranularity)  \
    X(cuMemHostAlloc)                 \
    X(cuMemHostGetDevicePointer)      \
    X(cuMemHostRegister)              \
    X(cuMemHostUnregister)            \
    X(cuMemImportFromShareableHandle) \
    X(cuMemMap)                       \
    X(cuMemRelease)                   \
    X(cuMemSetAccess)                 \
    X(cuMemUnmap)                     \
    X(cuMemcpyAsync)                  \
    X(cuMemsetD8Async)                \
    X(cuModuleGetFunction)            \
    X(cuModuleLoadData)               \
    X(cuModuleUnload)                 \
    X(cuStreamCreateWithPriority)     \
    X(cuStreamDestroy)                \
    X(cuStreamSynchronize)

struct driver {
#define X(name) __typeof__(name) *(name);
    DRIVER_CALLS(X)
#undef X
    CUdevice device;
    CUcontext context;
    unsigned architecture; /* 90 for compute capability 9.0. */
    unsigned n_multiprocessors;

    atomic_int unreported; /* The first failure that was given to driver_note. */
};

/*
 * `device` is an index in CUDA's order, or the UUID of a card or of a MIG instance. Fills in what
 * `be` says of the card, and enters the context. Call it before there are other threads.
 */
gpuc_status driver_open(struct driver *cu, const char *device, struct backend *be,
                        struct error *err);

/* It fails if driver_note was ever given a failure. */
gpuc_status driver_close(struct driver *cu, struct error *err);

/* Makes the context current on this thread. If that fails, so does the thread's next call. */
void driver_enter(struct driver *cu);

/* GPUC_OK, or a failure that reads "cannot <action>: <the driver's reason>". */
gpuc_status driver_check(const struct driver *cu, CUresult result, const char *action,
                         struct error *err);

/* Keeps the result of a call that frees something, whose caller can do nothing about a failure. */
void driver_note(struct driver *cu, CUresult result);
