add_executable(bench_client client.c)
target_link_libraries(bench_client PRIVATE gpuclient_static wire)

add_executable(bench_pinned_vector pinned_vector.cpp)
target_link_libraries(bench_pinned_vector PRIVATE gpuclient_static)

add_library(bench_turns MODULE turns.c)

if(GPUSTAGE_HAVE_CUDA)
  add_library(bench_ceilings MODULE ceilings.cu)
  target_compile_definitions(bench_ceilings PRIVATE CCCL_DISABLE_NVTX)
  target_compile_options(bench_ceilings PRIVATE -Xcompiler=-g0,-fvisibility=hidden)
  target_link_options(bench_ceilings PRIVATE LINKER:--exclude-libs,ALL)
endif()
