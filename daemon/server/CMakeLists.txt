add_library(server STATIC
  accounts.c batch.c command.c exchange.c latency.c listing.c params.c params_eval.c reply.c
  request.c server.c session.c stats.c)
target_link_libraries(server PUBLIC engine)
