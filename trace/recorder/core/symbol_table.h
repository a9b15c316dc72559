// The symbols that a loaded module does not export, from the table in its file.
#pragma once

#include "trace/recorder/core/modules.h"

// Fills in each symbol that the table has by exactly its name, or by the start of one that ends in *. The
// list ends with a null name.
void symbol_table_find(const struct module *module, struct symbol *wanted);
