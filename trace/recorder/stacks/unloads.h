// Stacks and frames are known by their addresses, and after a dlclose those may come to mean other code.
#pragma once

#include <stdint.h>

void unloads_start(void);

// Watches the module at this address, which a frame has been defined in.
void unloads_watch(uintptr_t address);

// 0 until a watched module has gone, and another number each time that one has.
uint64_t unloads_era(void);
