# The module gpuclient._native. It loads libgpuclient by itself, so it is not linked with that.
set(CMAKE_REQUIRE_FIND_PACKAGE_Python ${SKBUILD})
find_package(Python 3.10 COMPONENTS Interpreter Development.Module)
if(NOT Python_FOUND)
  message(STATUS "No Python 3.10 or later with its headers: the Python module is not made")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS native/*.c)
add_library(gpuclient_python MODULE ${sources} ../lib/request/program.c ../wire/method.c)
target_include_directories(gpuclient_python PRIVATE .. ../../include)
target_link_libraries(gpuclient_python PRIVATE Python::Module Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(gpuclient_python PROPERTIES OUTPUT_NAME _native PREFIX "" C_VISIBILITY_PRESET hidden)
add_dependencies(gpuclient_python gpuclient)

# One build serves every Python from 3.11, where the limited API gained the buffer protocol.
if(Python_VERSION VERSION_GREATER_EQUAL 3.11)
  target_compile_definitions(gpuclient_python PRIVATE Py_LIMITED_API=0x030B0000)
  set_target_properties(gpuclient_python PROPERTIES SUFFIX .abi3.so)
else()
  set_target_properties(gpuclient_python PROPERTIES SUFFIX .${Python_SOABI}.so)
endif()

# A wheel carries the library too. It cannot hold a symbolic link, so the file gets the SONAME.
if(SKBUILD)
  install(TARGETS gpuclient_python DESTINATION gpuclient)
  install(FILES $<TARGET_FILE:gpuclient> DESTINATION gpuclient RENAME libgpuclient.so.1)
endif()
