// Room in $TMPDIR, or else in the first of the usual folders that can be written to.
#pragma once

#include <stdio.h>

#include "lib/error.h"

// A private folder, which is on the list of cleanup_files.h until it is removed.
CHECKED bool temporary_folder(char **path, struct error *error);
// It must be empty. Frees the path.
void temporary_folder_remove(char *path);

// A file with no name, to write and read back.
CHECKED bool temporary_file(FILE **file, struct error *error);
