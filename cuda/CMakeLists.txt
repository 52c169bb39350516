include(compile/embed.cmake)

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*.cuh kernels/*.h
                                         ${PROJECT_SOURCE_DIR}/client/wire/float_format.h
                                         ${PROJECT_SOURCE_DIR}/daemon/ir/philox.h)
embed_source_files(${CMAKE_CURRENT_BINARY_DIR}/source_files.c ${kernel_files})

file(GLOB sources CONFIGURE_DEPENDS algorithms/*.cu)
add_library(cuda_algorithms STATIC ${sources})
set_source_files_properties(algorithms/sort_32.cu PROPERTIES COMPILE_OPTIONS -Xptxas=--minnctapersm=3)
target_include_directories(cuda_algorithms PRIVATE .)
target_compile_definitions(cuda_algorithms PRIVATE CCCL_DISABLE_NVTX)
target_compile_options(cuda_algorithms PRIVATE -Xcompiler=-g0) # Tens of megabytes of templates.
target_link_libraries(cuda_algorithms PUBLIC CUDA::cudart_static)

string(JOIN ", " architectures ${CMAKE_CUDA_ARCHITECTURES})
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(cuda_backend STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/source_files.c)
target_include_directories(cuda_backend PRIVATE .)
target_compile_definitions(cuda_backend PRIVATE
                           BUILT_FOR="${architectures}"
                           NVRTC_SONAME="libnvrtc.so.${CUDAToolkit_VERSION_MAJOR}"
                           CUBLASLT_SONAME="libcublasLt.so.${CUDAToolkit_VERSION_MAJOR}"
                           TOOLKIT_FOLDER="${CUDAToolkit_LIBRARY_DIR}")
target_link_libraries(cuda_backend PRIVATE backend service cuda_algorithms ${CMAKE_DL_LIBS})

# For the tests, which call the backend's parts directly.
add_library(cuda_parts INTERFACE)
target_include_directories(cuda_parts INTERFACE .)
target_include_directories(cuda_parts SYSTEM INTERFACE ${CUDAToolkit_INCLUDE_DIRS})
target_link_libraries(cuda_parts INTERFACE cuda_backend daemon_base)
