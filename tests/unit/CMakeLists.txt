# gpustage_unit_test(NAME LIBRARY...) builds test_NAME.c.
gpustage_unit_test(fd_store service)

add_library(plan_rig STATIC plan_rig.c plan_rules.c)
target_include_directories(plan_rig INTERFACE .)
target_link_libraries(plan_rig PUBLIC expr backend)
gpustage_unit_test(plan plan_rig heap_faults)
if(GPUSTAGE_HAVE_CUDA)
  gpustage_unit_test(disk_cache cuda_parts)
  gpustage_unit_test(cub_sizes cuda_parts)
endif()

# The tests that link it get it for libcuda.so.1. It stays out of lib/, where programs look.
add_library(fake_cuda SHARED fake_cuda.c)
target_compile_options(fake_cuda PRIVATE -Wno-missing-prototypes)
set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                           LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake)
gpustage_unit_test(import fake_cuda gpuclient_objects)
if(GPUSTAGE_HAVE_CUDA)
  gpustage_unit_test(cards fake_cuda cuda_parts)
endif()

gpustage_unit_test(extents store)
gpustage_unit_test(lock store)
gpustage_unit_test(fiber backend)
gpustage_unit_test(scheduler engine)
target_link_options(test_scheduler PRIVATE -Wl,--wrap=clock_gettime)
gpustage_unit_test(catalog store)
set_source_files_properties(test_catalog.c PROPERTIES
                            COMPILE_DEFINITIONS CATALOGS="${PROJECT_SOURCE_DIR}/tests/fuzz/corpus/catalog")
gpustage_unit_test(repeatable gpuclient_objects)
gpustage_unit_test(memory gpuclient_objects)
gpustage_unit_test(tuning gpuclient_objects)
gpustage_unit_test(rhythm server)
