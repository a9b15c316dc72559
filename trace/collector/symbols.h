// Turns an offset in a binary into functions, files and lines. It reads that binary alone, never the network.
#pragma once

#include "trace/model/catalog.h"

struct symbols;

struct symbols *symbols_create(void);
void symbols_free(struct symbols *symbols);

// Takes the answers that are in a trace already, as its binaries may have changed or be on another host.
void symbols_learn(struct symbols *symbols, const struct catalog *catalog);

// Appends to a growing array: one frame, or several where calls were inlined, innermost first.
// Their texts belong to the catalog. Where the file is no longer the build that was loaded, the frame has no
// names.
void symbols_look_up(struct symbols *symbols, struct catalog *catalog, const char *module,
                     const char *build_id, uint64_t offset, struct frame **frames);

// A function's or a kernel's name, demangled and shortened, as the catalog's text.
const char *symbols_plain_name(struct catalog *catalog, const char *name);
