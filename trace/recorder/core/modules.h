// The libraries that are loaded in this process, read straight from their ELF tables. Unlike dlsym,
// this finds a symbol by the start of its name, sees RTLD_LOCAL libraries, and takes no loader lock for long.
#pragma once

#include <link.h>
#include <stdbool.h>
#include <stdint.h>

#include "trace/spool/build_id.h"

struct module {
    const char *path; // empty for the program itself
    uintptr_t base;
    uintptr_t start, end;
    const ElfW(Dyn) * dynamic;
    const ElfW(Phdr) * headers;
    size_t header_count;
};

// By the start of its file name.
bool module_named(const char *prefix, struct module *module);
bool module_at(uintptr_t address, struct module *module);
struct module module_of_program(void);

// Tells apart two builds of one file.
struct build_id module_build_id(const struct module *module);

// The recorder's own folder, with a slash at its end, followed by `name`.
bool module_sibling(const char *name, char *path, size_t size);

struct symbol {
    const char *name; // null where there is none
    void *address;    // null where the module only imports it
    size_t size;
};

// The first dynamic symbol whose name starts with `prefix`.
struct symbol module_symbol(const struct module *module, const char *prefix);

// The first whose whole name fits a pattern with * and ?.
struct symbol module_symbol_like(const struct module *module, const char *pattern);

// Fills `found` with up to `room` of those that the module defines, and returns how many.
size_t module_symbols_like(const struct module *module, const char *pattern, struct symbol *found,
                           size_t room);

// The one place in this thread's variables of the named module that holds `value`. Null unless there is just
// one.
void *module_find_thread_local(const char *prefix, const void *value);

// Writes a pointer into a loaded module, even where the loader has made it read-only.
bool module_patch(void **slot, void *value);

struct redirection {
    const char *name;
    void *replacement;
};

// Sends a module's calls of exported functions, through its vtables too, to their replacements. The list ends
// with a null name.
void module_redirect(const struct module *module, const struct redirection *redirections);
// The same for every loaded module.
void modules_redirect(const struct redirection *redirections);
// The same for functions of this library, and for the modules that are loaded later too. From then on its
// table gives the replacements' addresses.
void module_replace(const struct module *library, const struct redirection *redirections);
