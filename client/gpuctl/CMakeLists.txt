add_executable(gpuctl call.c command.c complete.c doctor.c eval.c help.c ls.c machine.c main.c names.c
                      progress.c prometheus.c show.c stats.c terminal.c top.c transfer.c)
target_link_libraries(gpuctl PRIVATE gpuclient_static deps::jansson ${CMAKE_DL_LIBS})
if(NOT PROJECT_IS_TOP_LEVEL)
  set_target_properties(gpuctl PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
