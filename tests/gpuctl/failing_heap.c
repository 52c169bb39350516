/* Preloaded, it fails allocation number $FAILING_ALLOCATION, and says so on standard error. */
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#include "support/heap_faults.h"

bool heap_fault_fires(const char *call)
{
    static const char note[] = "an allocation failed\n";
    static atomic_long count;
    const char *chosen = getenv("FAILING_ALLOCATION");

    (void)call;
    if (!chosen || ++count != strtol(chosen, NULL, 10))
        return false;
    (void)!write(STDERR_FILENO, note, sizeof note - 1);
    return true;
}
