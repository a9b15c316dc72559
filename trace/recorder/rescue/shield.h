// Catches C++ exceptions, from C that has no runtime to catch with.
#pragma once

// Returns also where the function throws. The exception is never freed.
void shield_call(void (*function)(void));
