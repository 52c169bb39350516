pkg_check_modules(cmocka IMPORTED_TARGET cmocka)
if(NOT cmocka_FOUND)
  message(STATUS "No cmocka: the unit tests are not built")
endif()

add_custom_target(unit_tests)
add_custom_target(fuzzers)

# Builds test_NAME.c, linked with cmocka and the other arguments, as a test with the label `unit`.
function(gpustage_unit_test name)
  if(NOT cmocka_FOUND)
    return()
  endif()
  add_executable(test_${name} test_${name}.c)
  target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
  add_dependencies(unit_tests test_${name})
  add_test(NAME ${name} COMMAND test_${name})
  set_tests_properties(${name} PROPERTIES LABELS unit TIMEOUT 300)
endfunction()

# Builds fuzz_NAME.c, linked with the other arguments. With GPUSTAGE_FUZZ it is a libFuzzer program,
# and a test with the label `fuzz` runs it for a few seeded seconds, from corpus/NAME/ and with
# NAME.dict where those exist. Without, it is only compiled, so that it cannot rot.
function(gpustage_fuzzer name)
  if(NOT GPUSTAGE_FUZZ)
    add_library(fuzz_${name} OBJECT fuzz_${name}.c)
    target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
    return()
  endif()
  add_executable(fuzz_${name} fuzz_${name}.c)
  target_link_libraries(fuzz_${name} PRIVATE ${ARGN})
  target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers fuzz_${name})

  # libFuzzer writes to the first folder that it is given, and only reads the rest.
  set(arguments ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
  file(MAKE_DIRECTORY ${arguments})
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
    list(APPEND arguments ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict)
    list(APPEND arguments -dict=${CMAKE_CURRENT_SOURCE_DIR}/${name}.dict)
  endif()
  add_test(NAME fuzz_${name} COMMAND fuzz_${name} -seed=1 -max_total_time=4 -timeout=30 ${arguments})
  set_tests_properties(fuzz_${name} PROPERTIES LABELS fuzz TIMEOUT 300)
endfunction()

add_subdirectory(unit)
add_subdirectory(fuzz)
add_subdirectory(bench)
if(TARGET daemon_main)
  add_subdirectory(e2e/hooks)
endif()
add_subdirectory(library)
