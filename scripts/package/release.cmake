# The settings of a release:
#   cmake -C scripts/package/release.cmake -B build-release -G Ninja
#   cmake --build build-release --target package

# Turing, Ampere and Ada, Hopper, and both Blackwells. Later cards compile the last one's PTX.
set(CMAKE_CUDA_ARCHITECTURES "75-real;80-real;90-real;100-real;120" CACHE STRING "")
set(CMAKE_REQUIRE_FIND_PACKAGE_CUDAToolkit ON CACHE BOOL "")
set(CMAKE_INSTALL_PREFIX /usr CACHE PATH "")
# These libraries' packages have other names from one distribution to the next.
set(GPUSTAGE_STATIC_DEPS ON CACHE BOOL "")
set(GPUSTAGE_TESTS OFF CACHE BOOL "")
set(CMAKE_C_FLAGS "-fstack-protector-strong -D_FORTIFY_SOURCE=2" CACHE STRING "")
