// An audit library makes the loader lay out thread-local storage before it has seen the program's libraries,
// so those with a static block, such as jemalloc, need room kept for them.
#pragma once

#include <link.h>

// Every thread's stack pays for it, so it is far too small for ThreadSanitizer's 768 KiB.
#define TLS_ROOM 16384

// For each library that is loaded at start-up. Where they outgrow the room, the loader would give up, so this
// starts the program again without us. None of its code has run by then.
void tls_admit(const struct link_map *library);
