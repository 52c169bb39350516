add_library(ir STATIC cost.c ops.c scalar.c)
target_link_libraries(ir PUBLIC daemon_base m)
