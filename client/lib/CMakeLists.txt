# Each folder uses only those after it: connection, request, transfer, mapping, link.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(gpuclient_objects OBJECT ${sources})
set_target_properties(gpuclient_objects PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)
set(system_libraries Threads::Threads ${CMAKE_DL_LIBS} m)
target_link_libraries(gpuclient_objects PUBLIC wire deps::jansson deps::minizip ${system_libraries})

cmake_path(SET headers NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../include)
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/gpuclient.map)

add_library(gpuclient SHARED $<TARGET_OBJECTS:gpuclient_objects>)
set_target_properties(gpuclient PROPERTIES VERSION 1.${PROJECT_VERSION_MINOR}.${PROJECT_VERSION_PATCH}
                                           SOVERSION 1 LINK_DEPENDS ${exports})
target_include_directories(gpuclient PUBLIC $<BUILD_INTERFACE:${headers}>)
target_link_libraries(gpuclient PRIVATE wire deps::jansson deps::minizip ${system_libraries})
target_link_options(gpuclient PRIVATE LINKER:--version-script=${exports},--no-undefined-version)
if(GPUSTAGE_STATIC_DEPS)
  target_sources(gpuclient PRIVATE no_stdin.c)
  target_link_options(gpuclient PRIVATE LINKER:--wrap=stdin)
endif()

# The archive holds one object, linked in advance, so that its inner names cannot meet a program's.
# It takes in minizip and zlib where they have archives, since link lines for 0.1.0 lack them.
set(whole ${CMAKE_CURRENT_BINARY_DIR}/gpuclient.o)
find_library(minizip_archive libminizip.a HINTS ${minizip_LIBDIR})
find_library(zlib_archive libz.a HINTS ${zlib_LIBDIR})
if(minizip_archive AND zlib_archive)
  set(taken_in ${minizip_archive} ${zlib_archive})
endif()
add_custom_command(
  OUTPUT ${whole}
  COMMAND ${CMAKE_LINKER} -r -o ${whole} $<TARGET_OBJECTS:gpuclient_objects> $<TARGET_FILE:wire> ${taken_in}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden --wildcard --keep-global-symbol=gpuc_* ${whole}
  DEPENDS gpuclient_objects $<TARGET_OBJECTS:gpuclient_objects> wire
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(gpuclient_static STATIC ${whole})
set_target_properties(gpuclient_static PROPERTIES OUTPUT_NAME gpuclient LINKER_LANGUAGE C
                                                  ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
target_include_directories(gpuclient_static INTERFACE $<BUILD_INTERFACE:${headers}>)
target_link_libraries(gpuclient_static INTERFACE deps::msgpack deps::jansson deps::minizip ${system_libraries})

# For a project that takes the source. find_package gives the first name too.
add_library(gpuclient::gpuclient ALIAS gpuclient)
add_library(gpuclient::static ALIAS gpuclient_static)
