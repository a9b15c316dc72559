// Files that must not outlive the program: drafts and temporary copies. They are removed when a signal or a
// lack of memory ends it.
#pragma once

// A folder is added before the files in it.
void cleanup_files_add(const char *path);

// The file has been renamed or removed, and is no longer swept.
void cleanup_files_forget(const char *path);

// Removes what this process has added. Safe in a signal handler.
void cleanup_files_remove(void);
