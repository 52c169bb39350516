#include "triangles.h"

#include <thrust/execution_policy.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/transform_reduce.h>

#include <string>

struct triangle {
    double area;
    double quality;
};

/* From the sides alone, by Heron's formula: another way than the cross product of main.c. */
__host__ __device__ static triangle triangle_measure(const mesh &m, size_t face)
{
    double sum = 0, sum_of_squares = 0;

    for (int side = 0; side < 3; side++) {
        const float *from = &m.vertices[3 * size_t(m.faces[3 * face + side])];
        const float *to = &m.vertices[3 * size_t(m.faces[3 * face + (side + 1) % 3])];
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

    __host__ __device__ totals operator()(size_t face) const
    {
        return { triangle_measure(m, face).area, m.quality[face] };
    }
    __host__ __device__ totals operator()(totals a, totals b) const
    {
        return { a.area + b.area, a.quality + b.quality };
    }
};

template <class Policy> static totals add_up(const Policy &where, mesh m)
{
    thrust::counting_iterator<size_t> first(0);

    return thrust::transform_reduce(where, first, first + m.n_faces, face_totals{ m }, totals{},
                                    face_totals{ m });
}

const char *mesh_measure(mesh m, totals *out)
try {
    if (m.device < 0) {
        for (size_t face = 0; face < m.n_faces; face++)
            m.quality[face] = float(triangle_measure(m, face).quality);
        *out = add_up(thrust::host, m);
        return nullptr;
    }

    cudaSetDevice(m.device);
    quality_kernel<<<unsigned((m.n_faces + 255) / 256), 256>>>(m);
    if (cudaError_t error = cudaGetLastError())
        return cudaGetErrorString(error);
    *out = add_up(thrust::device, m);
    return nullptr;
} catch (const std::exception &error) {
    static std::string message;
    return (message = error.what()).c_str();
}
