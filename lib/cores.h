#pragma once

#include <sched.h>
#include <stddef.h>

// How many this process may run on. The question fails only on a machine with more than a set can hold.
static inline size_t cores_usable(void)
{
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? (size_t)CPU_COUNT(&cores) : CPU_SETSIZE;
}
