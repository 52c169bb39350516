cmake_minimum_required(VERSION 3.22)
project(gpustage VERSION 0.1.0 LANGUAGES C DESCRIPTION "Named vectors on a GPU, behind a socket")

option(GPUSTAGE_CUDA "Build the cuda backend where there is a CUDA Toolkit" ON)
option(GPUSTAGE_STATIC_DEPS "Link libuv, msgpack-c and jansson into the programs" OFF)
option(GPUSTAGE_WERROR "Treat warnings as errors" OFF)
set(GPUSTAGE_SANITIZE "" CACHE STRING "Sanitizers, as -fsanitize takes them")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g") # Assertions stay.
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_definitions(_GNU_SOURCE GPUSTAGE_VERSION="${PROJECT_VERSION}")
set(c_flags -Wall -Wextra -Wshadow -Wconversion -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes
            -Wvla -Wno-missing-field-initializers)
if(GPUSTAGE_WERROR)
  list(APPEND c_flags -Werror)
endif()
if(GPUSTAGE_SANITIZE)
  list(APPEND c_flags -fsanitize=${GPUSTAGE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${GPUSTAGE_SANITIZE})
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:C>:${c_flags}>")

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)

# Defines deps::NAME from the first of the pkg-config MODULES that is there.
function(gpustage_dependency name)
  cmake_parse_arguments(arg "" "" "MODULES;ARCHIVES" ${ARGN})
  pkg_search_module(${name} REQUIRED IMPORTED_TARGET GLOBAL ${arg_MODULES})
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  if(GPUSTAGE_STATIC_DEPS)
    find_library(${name}_archive NAMES ${arg_ARCHIVES} HINTS ${${name}_LIBDIR} REQUIRED)
    target_include_directories(deps::${name} INTERFACE ${${name}_INCLUDE_DIRS})
    target_link_libraries(deps::${name} INTERFACE ${${name}_archive} Threads::Threads ${CMAKE_DL_LIBS})
  else()
    target_link_libraries(deps::${name} INTERFACE PkgConfig::${name})
  endif()
endfunction()

gpustage_dependency(msgpack MODULES msgpack-c msgpack ARCHIVES libmsgpack-c.a libmsgpackc.a)
gpustage_dependency(jansson MODULES jansson ARCHIVES libjansson.a)
gpustage_dependency(uv MODULES libuv ARCHIVES libuv_a.a libuv.a)

add_subdirectory(client)
add_subdirectory(daemon)
