/* Reads the vertices and faces of a Wavefront OBJ file. */
#pragma once

#include <gpuclient.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Put them as f32 [n, 3] and i32 [m, 3]. A polygon becomes a fan of triangles. */
void obj_put(gpuc_conn *conn, const char *path, const char *vertices_name, const char *faces_name);

#ifdef __cplusplus
}
#endif
