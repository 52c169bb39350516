/*
 * Measures a triangle mesh twice: by a program that the daemon runs, and by this program's own
 * kernel on the daemon's memory. The mesh stays on the device for the next run.
 */
#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

#include <iostream>

#include <gpuclient.hpp>

#include "obj.h"

static const gpuclient::vector<float[3]> vertices("mesh/vertices");
static const gpuclient::vector<int32_t[3]> faces("mesh/faces");
static const gpuclient::vector<float> quality("mesh/quality");

static const char areas[] =
    "_a = v[f[:, 0]]\n"
    "_area = linalg.norm(cross(v[f[:, 1]] - _a, v[f[:, 2]] - _a), axis=1) / 2\n"
    "q = zeros(len(f), dtype=float32)\n"
    "sum(_area, dtype=float64), argmax(_area), min(f)";

struct mesh {
    const float (*vertices)[3];
    const int32_t (*faces)[3];
    size_t n_faces;
    float *quality;
};

/* Of one triangle, or the sums over many. Quality is 1 if it is equilateral, and 0 if flat. */
struct measures {
    double area;
    double quality;
};

/* From the sides alone, by Heron's formula: another way than the cross product of the program. */
__host__ __device__ static measures triangle_measure(const mesh &m, size_t face)
{
    double sum = 0, sum_of_squares = 0;

    for (int side = 0; side < 3; side++) {
        const float *from = m.vertices[m.faces[face][side]];
        const float *to = m.vertices[m.faces[face][(side + 1) % 3]];
        double x = double(to[0]) - from[0], y = double(to[1]) - from[1];
        double z = double(to[2]) - from[2], square = x * x + y * y + z * z;

        sum += square;
        sum_of_squares += square * square;
    }

    double area = sqrt(fmax(sum * sum - 2 * sum_of_squares, 0.0)) / 4;
    return { area, sum > 0 ? 4 * sqrt(3.0) * area / sum : 0 };
}

__global__ static void quality_kernel(mesh m)
{
    size_t face = size_t(blockIdx.x) * blockDim.x + threadIdx.x;

    if (face < m.n_faces)
        m.quality[face] = float(triangle_measure(m, face).quality);
}

struct face_totals {
    mesh m;

    __host__ __device__ measures operator()(size_t face) const
    {
        return { triangle_measure(m, face).area, m.quality[face] };
    }
    __host__ __device__ measures operator()(measures a, measures b) const
    {
        return { a.area + b.area, a.quality + b.quality };
    }
};

template <class Policy> static measures add_up(const Policy &where, mesh m)
{
    thrust::counting_iterator<size_t> first(0);

    return thrust::transform_reduce(where, first, first + m.n_faces, face_totals{ m }, measures{},
                                    face_totals{ m });
}

/* Fill `quality`, and add it up, with the areas. Device -1 is the host. */
static measures mesh_measure(int device, mesh m)
{
    if (device < 0) {
        for (size_t face = 0; face < m.n_faces; face++)
            m.quality[face] = float(triangle_measure(m, face).quality);
        return add_up(thrust::host, m);
    }

    cudaSetDevice(device);
    quality_kernel<<<unsigned((m.n_faces + 255) / 256), 256>>>(m);
    if (cudaError_t error = cudaGetLastError())
        throw std::runtime_error(cudaGetErrorString(error));
    return add_up(thrust::device, m);
}

static void require_near(double by_kernel, gpuclient::value by_daemon)
{
    if (!(fabs(by_kernel - by_daemon.as<double>()) <= 1e-5 * by_kernel))
        throw std::runtime_error("the kernel and the daemon disagree");
}

int main(int argc, char **argv)
try {
    if (argc > 3)
        throw std::runtime_error("usage: example_mesh [MESH.obj | VERTICES.npy FACES.npy]");

    const gpuclient::connection &gpu = gpuclient::here();
    if (argc == 2)
        obj_put(gpu.raw(), argv[1], vertices.name(), faces.name());
    if (argc == 3) {
        gpuc_file files[] = { gpuclient::file(argv[1]), gpuclient::file(argv[2]) };
        gpu.check(gpuc_file_put(gpu.raw(), vertices.name(), &files[0]));
        gpu.check(gpuc_file_put(gpu.raw(), faces.name(), &files[1]));
    }

    /* The program also refuses an index past the last vertex, before a kernel can follow it. */
    auto v = vertices.map();
    auto f = faces.map();
    auto found = gpu.eval(areas, { { "v", v }, { "f", f }, { "q", quality } });
    if (found[2].as<int32_t>() < 0)
        throw std::runtime_error("a face has a negative index");
    std::cout << "area " << found[0].as<double>() << "\n";
    std::cout << "largest triangle " << found[1].as<int64_t>() << "\n";

    auto q = quality.map_for_writing();
    measures sums = mesh_measure(q.device(), { v.data(), f.data(), f.size(), q.data() });
    q.commit();
    std::cout << "mean quality " << sums.quality / double(f.size()) << "\n";

    require_near(sums.area, found[0]);
    require_near(sums.quality, gpu.query("sum(q, dtype=float64)", { { "q", quality } })[0]);
} catch (const std::exception &error) {
    std::cerr << error.what() << "\n";
    return 1;
}
