/*
 * Giving up spare capacity. A vector that grows takes more than it needs, at the end of its last
 * piece. When a request would otherwise fail for lack of memory, that piece is traded for one that
 * just holds its rows. Capacity that someone has asked for is never taken. Loop thread.
 *
 * The trade needs room for those rows, so a request that would take the last of that room starts
 * over, and makes the trade first.
 */
#pragma once

#include "engine/engine.h"

/*
 * Waits. Call it between a request's try, which has ended with `st`, and attempt_again. If it frees
 * memory that the request lacked, the request runs again. Returns the try's status.
 */
gpuc_status spare_give_up(struct task *task, gpuc_status st);
