// Every verb first recovers a trace whose `gpumem record` was killed.
#pragma once

#include "trace/store/reader.h"

// True where *trace is now an open copy to read in the file's place. Pass null where none is wanted.
bool cli_resume(const char *path, struct trace **trace);
