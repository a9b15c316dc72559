#pragma once

#include "lib/error.h"

#define FILE_OLD ".old"
#define FILE_JOURNAL "-journal"

// The caller frees each result.

// The path of a file that ships with the program: beside it in a build tree, else under its lib/gpumem.
CHECKED bool file_shipped(const char *name, char **path, struct error *error);

// The path from the root, whether or not the file exists.
CHECKED bool file_absolute(const char *path, char **absolute, struct error *error);

// Fails where something other than a regular file is there.
CHECKED bool file_replaceable(const char *path, struct error *error);

// Makes an empty file beside `path` that only this user can read, to be filled and then given to
// file_replace or file_discard. A signal that ends the program before that removes it.
CHECKED bool file_draft(const char *path, char **draft, struct error *error);
void file_discard(const char *draft);

// Renames `draft` to `path`. A file that is there already is set aside, and is put back on a failure.
CHECKED bool file_replace(const char *draft, const char *path, struct error *error);

// Renames a file, if there is one, to PATH.old.
CHECKED bool file_set_aside(const char *path, struct error *error);

// A new copy is private to this user.
CHECKED bool file_copy(const char *from, const char *to, struct error *error);

// Removes a folder and all in it, as far as it can.
void folder_remove(const char *path);

// Whether both paths lead to one existing file.
bool file_same(const char *a, const char *b);

// A pipe can be read only once.
bool file_is_pipe(const char *path);
