# The prelude's files become one string, which functions/prelude.h declares.
file(GLOB prelude_files CONFIGURE_DEPENDS prelude/*.eval)
set(prelude "")
foreach(path IN LISTS prelude_files)
  file(READ ${path} bytes HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(APPEND prelude "${bytes}\n")
endforeach()
file(CONFIGURE OUTPUT prelude_text.c @ONLY CONTENT [[
#include "expr/functions/prelude.h"

const char prelude_text[] = { @prelude@ 0 };
]])
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${prelude_files})

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(expr STATIC ${sources} ${CMAKE_CURRENT_BINARY_DIR}/prelude_text.c)
target_link_libraries(expr PUBLIC ir)
