/* The mesh example's own CUDA code. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct mesh {
    int device; /* Where the pointers point; -1 is the host. */
    const float *vertices;
    const int32_t *faces;
    size_t n_faces;
    float *quality; /* For each face: 1 if it is equilateral, down to 0 if it is flat. */
};

struct totals {
    double area;
    double quality;
};

/* Fill `quality`, and add it up, with the areas. NULL, or what went wrong. */
const char *mesh_measure(struct mesh mesh, struct totals *totals);

#ifdef __cplusplus
}
#endif
