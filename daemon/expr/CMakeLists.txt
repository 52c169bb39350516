add_library(expr STATIC
  # From text to code.
  arena.c call.c compiler.c functions.c lexer.c parser.c program.c
  # From code to stages.
  array.c emit.c execute.c plan.c stage.c value.c view.c
  # What operators and functions mean.
  count.c create.c elementwise.c index.c number.c order.c reduce.c write.c)
target_link_libraries(expr PUBLIC ir)
