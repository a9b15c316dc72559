// A launch-bound program comes to the recorder every few microseconds, having pushed it out of the
// first-level caches in between. So the usual path costs what it touches: each line of code, and each call
// into another library. These keep that path short and in one place.
#pragma once

// All that it calls is inlined, from any file, as far as the APART and COLD functions.
#define HOT __attribute__((hot, flatten))
#define APART __attribute__((noinline))
#define COLD __attribute__((cold, noinline))
