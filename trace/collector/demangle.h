#pragma once

// A C++ symbol's qualified name, without its return type, template arguments or parameters.
// Any other name is copied as it is, and null stays null. The caller frees the result.
char *demangle(const char *symbol);
