/*
 * Measures a triangle mesh twice: by a program that the daemon runs, and by this program's own
 * kernel on the daemon's memory. The mesh stays on the device for the next run.
 */
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>

#include <gpuclient_files.h>

#include "example.h"
#include "obj.h"
#include "triangles.h"

static const char areas[] =
    "_a = v[f[:, 0]]\n"
    "_area = linalg.norm(cross(v[f[:, 1]] - _a, v[f[:, 2]] - _a), axis=1) / 2\n"
    "sum(_area, dtype=float64), argmax(_area), min(f).astype(int64)";

static gpuc_mapping *must_map(gpuc_conn *conn, const char *name, uint32_t flags)
{
    gpuc_mapping *mapping;

    must(conn, gpuc_map(conn, name, flags, &mapping));
    return mapping;
}

static bool has_triples(const gpuc_mapping *mapping, gpuc_dtype dtype)
{
    const gpuc_type *type = &mapping->info->type;

    return type->dtype == dtype && type->ndim == 2 && type->shape[1] == 3;
}

/* By eval, which also refuses an index past the last vertex before a kernel can follow it. */
static double area_by_eval(gpuc_conn *conn, const gpuc_mapping *vertices, const gpuc_mapping *faces)
{
    gpuc_binding names[] = { gpuc_bind_vector("v", "mesh/vertices"),
                             gpuc_bind_vector("f", "mesh/faces") };
    gpuc_result *result;

    names[0].if_version = vertices->info->version;
    names[1].if_version = faces->info->version;
    must(conn, gpuc_eval(conn, areas, names, 2, &result));
    if (*(const int64_t *)result->values[2]->data < 0)
        die("a face has a negative index");

    double area = *(const double *)result->values[0]->data;
    printf("area %.6g\n", area);
    printf("largest triangle %" PRId64 "\n", *(const int64_t *)result->values[1]->data);
    gpuc_result_free(result);
    return area;
}

/* By the kernel, which leaves its result in the vector mesh/quality. */
static struct totals totals_by_kernel(gpuc_conn *conn, const gpuc_mapping *vertices,
                                      const gpuc_mapping *faces)
{
    uint64_t n_faces = faces->info->type.shape[0];
    gpuc_binding zeros[] = { gpuc_bind_vector("q", "mesh/quality"),
                             gpuc_bind_int("n", (int64_t)n_faces) };
    struct totals totals;

    must(conn, gpuc_eval(conn, "q = zeros(n, dtype=float32)", zeros, 2, NULL));

    gpuc_mapping *quality = must_map(conn, "mesh/quality", GPUC_MAP_WRITE);
    struct mesh mesh = { quality->device, vertices->data, faces->data, n_faces, quality->data };
    const char *failure = mesh_measure(mesh, &totals);
    if (failure)
        die(failure);
    must(conn, gpuc_commit(conn, quality, GPUC_SAME_LENGTH));
    gpuc_unmap(quality);
    printf("mean quality %.4f\n", totals.quality / (double)n_faces);
    return totals;
}

static double quality_by_eval(gpuc_conn *conn)
{
    gpuc_binding name = gpuc_bind_vector("q", "mesh/quality");
    gpuc_result *result;

    must(conn, gpuc_eval(conn, "sum(q, dtype=float64)", &name, 1, &result));

    double quality = *(const double *)result->values[0]->data;
    gpuc_result_free(result);
    return quality;
}

static bool agree(double a, double b)
{
    return fabs(a - b) <= 1e-5 * fabs(b);
}

int main(int argc, char **argv)
{
    if (argc > 3)
        die("usage: example_mesh [MESH.obj | VERTICES.npy FACES.npy]");

    gpuc_conn *conn = must_connect();
    if (argc == 2)
        obj_put(conn, argv[1], "mesh/vertices", "mesh/faces");
    if (argc == 3) {
        must(conn, gpuc_file_put(conn, "mesh/vertices", &GPUC_FILE(.path = argv[1])));
        must(conn, gpuc_file_put(conn, "mesh/faces", &GPUC_FILE(.path = argv[2])));
    }

    gpuc_mapping *vertices = must_map(conn, "mesh/vertices", 0);
    gpuc_mapping *faces = must_map(conn, "mesh/faces", 0);
    if (!has_triples(vertices, GPUC_F32) || !has_triples(faces, GPUC_I32))
        die("a mesh is vertices of f32 [n, 3] and faces of i32 [m, 3]");

    double area = area_by_eval(conn, vertices, faces);
    struct totals totals = totals_by_kernel(conn, vertices, faces);
    if (!agree(totals.area, area) || !agree(totals.quality, quality_by_eval(conn)))
        die("the kernel and the daemon disagree");

    gpuc_unmap(vertices);
    gpuc_unmap(faces);
    gpuc_close(conn);
    return 0;
}
