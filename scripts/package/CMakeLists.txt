# What `cmake --install` puts where, and the .deb that `cpack` makes of it.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(source ${PROJECT_SOURCE_DIR})
set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(made ${CMAKE_CURRENT_BINARY_DIR})

# The client.
install(TARGETS gpuctl gpuclient_static)
install(TARGETS gpuclient EXPORT gpuclient INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY ${source}/include/ TYPE INCLUDE)
install(DIRECTORY ${source}/docs/ TYPE DOC PATTERN man EXCLUDE)
install(FILES ${source}/client/gpuctl/completion/gpuctl.bash RENAME gpuctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
# Debian's zsh looks in site-functions only under /usr/local.
install(FILES ${source}/client/gpuctl/completion/_gpuctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install(FILES ${source}/client/gpuctl/completion/_gpuctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)

# Both ways of finding the library work from wherever the tree is moved to.
install(EXPORT gpuclient NAMESPACE gpuclient:: FILE gpuclient-config.cmake
        DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/gpuclient)
write_basic_package_version_file(gpuclient-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${made}/gpuclient-config-version.cmake DESTINATION ${CMAKE_INSTALL_LIBDIR}/cmake/gpuclient)

file(RELATIVE_PATH pc_includedir ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_private ${msgpack_LDFLAGS} ${jansson_LDFLAGS} ${minizip_LDFLAGS} ${zlib_LDFLAGS})
list(JOIN pc_private " " pc_private)
configure_file(gpuclient.pc.in gpuclient.pc @ONLY)
install(FILES ${made}/gpuclient.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

# A man page is its frame in docs/man, around the program's own help.
find_program(SCDOC scdoc)
function(gpustage_man_page program section)
  set(page ${program}.${section})
  if(NOT SCDOC OR CMAKE_CROSSCOMPILING)
    message(STATUS "No scdoc, or a cross build: ${page} is not made")
    return()
  endif()
  add_custom_command(
    OUTPUT ${page}
    COMMAND ${CMAKE_COMMAND} -DSCDOC=${SCDOC} -DPROGRAM=$<TARGET_FILE:${program}>
            -DFRAME=${source}/docs/man/${page}.scd -DPAGE=${page} -P ${here}/man_page.cmake
    DEPENDS ${program} ${source}/docs/man/${page}.scd man_page.cmake
    VERBATIM)
  add_custom_target(man_${program} ALL DEPENDS ${page})
  install(FILES ${made}/${page} DESTINATION ${CMAKE_INSTALL_MANDIR}/man${section})
endfunction()
gpustage_man_page(gpuctl 1)

if(TARGET gpustaged)
  install(TARGETS gpustaged)
  install(FILES ${source}/systemd/gpustage.sysusers DESTINATION lib/sysusers.d RENAME gpustage.conf)
  install(FILES ${source}/systemd/gpustaged.default TYPE DOC)
  configure_file(units.cmake.in units.cmake @ONLY)
  install(SCRIPT ${made}/units.cmake)
  gpustage_man_page(gpustaged 8)

  set(CPACK_PACKAGE_NAME gpustage)
  file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/debian/*)
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "init-system-helpers, passwd | systemd-sysusers")
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS cuda-nvrtc-13-0)
  set(CPACK_DEBIAN_PACKAGE_CONFLICTS gpustage-client)
  set(CPACK_DEBIAN_PACKAGE_REPLACES gpustage-client)
  set(CPACK_DEBIAN_PACKAGE_PROVIDES gpustage-client)
else()
  set(CPACK_PACKAGE_NAME gpustage-client)
  set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${here}/debian/triggers)
endif()

set(CPACK_PACKAGE_CONTACT "The gpustage project" CACHE STRING "The package's maintainer")
set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "A daemon keeps named vectors on the device, across clients and its own crashes.
Clients link no CUDA: they upload, transform and read back over a Unix socket.")
include(CPack)
