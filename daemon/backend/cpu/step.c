#include "backend/cpu/step.h"

_Thread_local jmp_buf interp_abandon_point;
_Thread_local void (*interp_on_progress)(struct job *job);
