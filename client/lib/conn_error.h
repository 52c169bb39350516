/* All that the file formats see of a connection's inside. */
#pragma once

#include "wire/error.h"

/* What gpuc_message reports. */
struct error *conn_error(gpuc_conn *conn);
