/* Taking over the terminal for a live view, and giving it back however the view ends. */
#pragma once

#include <stdbool.h>

/* Whether standard output is a terminal, which now shows a screen of its own. */
bool terminal_enter(void);
void terminal_leave(void);

/* Sleep until `deadline_s`, by seconds_now. False if the user pressed q. */
bool terminal_wait(double deadline_s);
