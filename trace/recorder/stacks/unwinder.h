// Finds the function that walks a native stack.
#pragma once

typedef int unwinder(void **addresses, int depth);

// libunwind's where it can be loaded, and else glibc's.
unwinder *unwinder_load(void);
