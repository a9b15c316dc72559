#include "trace/store/temporary.h"

#include <stdlib.h>
#include <unistd.h>

#include "lib/array.h"
#include "lib/cleanup_files.h"
#include "lib/heap.h"

bool temporary_folder(char **path, struct error *error)
{
    const char *places[] = {getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        if (!places[i] || !*places[i])
            continue;
        *path = heap_format("%s/gpumem.XXXXXX", places[i]);
        if (mkdtemp(*path)) {
            cleanup_files_add(*path);
            return true;
        }
        free(*path);
    }
    return FAIL_MACHINE(error, "there is no folder for a temporary file: set TMPDIR to one");
}

void temporary_folder_remove(char *path)
{
    rmdir(path);
    cleanup_files_forget(path);
    free(path);
}

bool temporary_file(FILE **file, struct error *error)
{
    char *folder;
    if (!temporary_folder(&folder, error))
        return false;
    char *path = heap_format("%s/file", folder);
    *file = fopen(path, "w+xe");
    bool ok = *file || FAIL_ERRNO(error, "cannot write %s", path);
    unlink(path);
    free(path);
    temporary_folder_remove(folder);
    return ok;
}
