/* The views of --all, with a line for each daemon. */
#pragma once

#include "gpuctl/watch.h"

enum { SOCKET_COLUMNS = 9 };

/* For stats: what each daemon holds, and what each user holds on them all. */
void overview_print_holdings(FILE *out, const struct watch_list *list);

/* For top: what each daemon is doing. */
void overview_print_rates(FILE *out, const struct watch_list *list);

/* The name of a daemon's socket, without its folder, in SOCKET_COLUMNS. */
void overview_print_socket(FILE *out, const struct watched *daemon);
