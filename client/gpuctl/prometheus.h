/* The statistics in Prometheus's text format. */
#pragma once

#include "gpuctl/watch.h"

/* `by_socket` labels each sample with its socket too, and adds whether each daemon answers. */
void prometheus_print(const struct watch_list *list, bool by_socket);
