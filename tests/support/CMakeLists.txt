# Sends a program's allocations through heap_faults.c.
add_library(heap_faults OBJECT heap_faults.c)
target_link_options(heap_faults INTERFACE
                    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray)
