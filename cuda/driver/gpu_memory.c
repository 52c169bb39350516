#include "driver/gpu_memory.h"

#include <fcntl.h>

#include "wire/text.h"

#define SHARED_AS CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR

static CUmemAllocationProp gpu_memory_properties(const struct driver *cu)
{
    return (CUmemAllocationProp){
        .type = CU_MEM_ALLOCATION_TYPE_PINNED,
        .requestedHandleTypes = SHARED_AS,
        .location = { .type = CU_MEM_LOCATION_TYPE_DEVICE, .id = cu->device },
    };
}

gpuc_status gpu_memory_granularity(struct driver *cu, uint64_t *granularity_bytes,
                                   struct error *err)
{
    CUmemAllocationProp properties = gpu_memory_properties(cu);
    size_t size = 0;
    CUresult result =
        cu->cuMemGetAllocationGranularity(&size, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);

    *granularity_bytes = size;
    return driver_check(cu, result, "query the GPU's page size", err);
}

/* A new mapping grants no access, not even to its own device. */
static CUresult map_for_access(struct driver *cu, CUdeviceptr address, size_t size,
                               CUmemGenericAllocationHandle handle)
{
    CUmemAccessDesc access = { gpu_memory_properties(cu).location,
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE };
    CUresult result = cu->cuMemMap(address, size, 0, handle, 0);
    if (result)
        return result;

    result = cu->cuMemSetAccess(address, size, &access, 1);
    if (result)
        driver_note(cu, cu->cuMemUnmap(address, size));
    return result;
}

/* Gives the allocation an address. It takes over the handle, and releases it on failure. */
static CUresult gpu_memory_map(struct driver *cu, struct memory *memory,
                               CUmemGenericAllocationHandle handle)
{
    CUdeviceptr address = 0;

    CUresult result = cu->cuMemAddressReserve(&address, memory->size_bytes, 0, 0, 0);
    if (result)
        goto release;
    result = map_for_access(cu, address, memory->size_bytes, handle);
    if (result)
        goto free_address;
    memory->handle = handle;
    memory->address = address;
    return CUDA_SUCCESS;

free_address:
    driver_note(cu, cu->cuMemAddressFree(address, memory->size_bytes));
release:
    driver_note(cu, cu->cuMemRelease(handle));
    return result;
}

gpuc_status gpu_memory_create(struct driver *cu, struct memory *memory, struct error *err)
{
    CUmemAllocationProp properties = gpu_memory_properties(cu);
    CUmemGenericAllocationHandle handle = 0;

    driver_enter(cu);
    CUresult result = cu->cuMemCreate(&handle, memory->size_bytes, &properties, 0);
    if (!result)
        result = gpu_memory_map(cu, memory, handle);
    if (result == CUDA_ERROR_OUT_OF_MEMORY)
        return error_set(err, GPUC_E_NO_MEMORY, "out of device memory: the GPU has no room for %s",
                         size_text(memory->size_bytes).text);
    if (result)
        return driver_check(cu, result, "allocate device memory", err);

    result = cu->cuMemExportToShareableHandle(&memory->fd, handle, SHARED_AS, 0);
    if (result)
        gpu_memory_unmap(cu, memory);
    else
        fcntl(memory->fd, F_SETFD, FD_CLOEXEC);
    return driver_check(cu, result, "export device memory as a descriptor", err);
}

gpuc_status gpu_memory_import(struct driver *cu, struct memory *memory, struct error *err)
{
    CUmemGenericAllocationHandle handle = 0;
    void *descriptor = (void *)(intptr_t)memory->fd;

    driver_enter(cu);
    CUresult result = cu->cuMemImportFromShareableHandle(&handle, descriptor, SHARED_AS);
    if (!result)
        result = gpu_memory_map(cu, memory, handle);
    return driver_check(cu, result, "import device memory", err);
}

void gpu_memory_unmap(struct driver *cu, struct memory *memory)
{
    driver_enter(cu);
    driver_note(cu, cu->cuMemUnmap(memory->address, memory->size_bytes));
    driver_note(cu, cu->cuMemAddressFree(memory->address, memory->size_bytes));
    driver_note(cu, cu->cuMemRelease(memory->handle));
}

gpuc_status gpu_memory_reserve(struct driver *cu, uint64_t size_bytes, uint64_t alignment_bytes,
                               uint64_t *address, struct error *err)
{
    CUdeviceptr start = 0;

    driver_enter(cu);
    CUresult result = cu->cuMemAddressReserve(&start, size_bytes, alignment_bytes, 0, 0);
    *address = start;
    return driver_check(cu, result, "reserve device addresses", err);
}

void gpu_memory_unreserve(struct driver *cu, uint64_t address, uint64_t size_bytes)
{
    driver_enter(cu);
    driver_note(cu, cu->cuMemAddressFree(address, size_bytes));
}

gpuc_status gpu_memory_map_at(struct driver *cu, uint64_t address, const struct memory *memory,
                              struct error *err)
{
    driver_enter(cu);
    return driver_check(cu, map_for_access(cu, address, memory->size_bytes, memory->handle),
                        "map device memory", err);
}

void gpu_memory_unmap_at(struct driver *cu, uint64_t address, uint64_t size_bytes)
{
    driver_enter(cu);
    driver_note(cu, cu->cuMemUnmap(address, size_bytes));
}

gpuc_status gpu_memory_pin(struct driver *cu, void *host, size_t size, uint64_t *address,
                           struct error *err)
{
    CUdeviceptr on_device = 0;

    driver_enter(cu);
    CUresult result = cu->cuMemHostRegister(host, size, CU_MEMHOSTREGISTER_DEVICEMAP);
    if (!result) {
        result = cu->cuMemHostGetDevicePointer(&on_device, host, 0);
        if (result)
            gpu_memory_unpin(cu, host);
    }
    *address = on_device;
    return driver_check(cu, result, "pin host memory", err);
}

void gpu_memory_unpin(struct driver *cu, void *host)
{
    driver_enter(cu);
    driver_note(cu, cu->cuMemHostUnregister(host));
}
