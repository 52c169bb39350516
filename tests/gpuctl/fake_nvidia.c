/* Stands in for libcuda, NVML and NVRTC before gpuctl, with one card, and the fault in $FAULT. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int has(const char *fault)
{
    const char *named = getenv("FAULT");

    return named && strcmp(named, fault) == 0;
}

int cuDriverGetVersion(int *version)
{
    *version = has("old driver") ? 12040 : 13000;
    return has("no driver");
}

int nvrtcVersion(int *major, int *minor)
{
    *major = 13;
    *minor = 0;
    return has("no NVRTC");
}

int nvmlInit_v2(void)
{
    return has("mismatch") ? 18 : has("no module") ? 9 : 0;
}

int nvmlShutdown(void)
{
    return 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, void **device)
{
    *device = NULL;
    return index > 0 || has("no GPU") ? 2 : 0;
}

int nvmlDeviceGetUUID(void *device, char *uuid, unsigned size)
{
    (void)device;
    snprintf(uuid, size, "%s", getenv("UUID"));
    return 0;
}

int nvmlDeviceGetPersistenceMode(void *device, int *mode)
{
    (void)device;
    *mode = !has("no persistence");
    return 0;
}
