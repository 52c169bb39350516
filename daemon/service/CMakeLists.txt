add_library(service STATIC fd_store.c keeper.c listener.c log.c options.c signals.c supervisor.c)
target_link_libraries(service PUBLIC daemon_base)
