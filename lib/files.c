#include "lib/files.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/heap.h"

bool file_shipped(const char *name, char **path, struct error *error)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return FAIL_MACHINE(error, "cannot tell where gpumem is installed: /proc is not mounted");
    const char *folder = dirname(program);
    *path = heap_format("%s/%s", folder, name);
    if (access(*path, R_OK) != 0) {
        free(*path);
        *path = heap_format("%s/" GPUMEM_PRIVATE_FOLDER "/%s", folder, name);
    }
    free(program);
    if (access(*path, R_OK) == 0)
        return true;
    error_set(error, FAULT_MACHINE, "%s is missing: install gpumem again", *path);
    free(*path);
    return false;
}

bool file_absolute(const char *path, char **absolute, struct error *error)
{
    if (*path == '/') {
        *absolute = heap_copy(path);
        return true;
    }
    char *folder = getcwd(NULL, 0);
    if (!folder)
        return FAIL_ERRNO(error, "cannot find the current folder");
    *absolute = heap_format("%s/%s", folder, path);
    free(folder);
    return true;
}

bool file_draft(const char *path, char **draft, struct error *error)
{
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return FAIL(error, "cannot write %s: it is not a regular file", path);
    *draft = heap_format("%s.XXXXXX", path);
    int file = mkostemp(*draft, O_CLOEXEC);
    if (file >= 0) {
        close(file);
        return true;
    }
    error_set_errno(error, "cannot write %s", path);
    free(*draft);
    return false;
}

bool file_replace(const char *draft, const char *path, struct error *error)
{
    char *old = heap_format("%s.old", path);
    bool kept =
        rename(path, old) == 0 || errno == ENOENT || FAIL_ERRNO(error, "cannot keep %s as %s", path, old);
    free(old);
    return kept && (rename(draft, path) == 0 || FAIL_ERRNO(error, "cannot write %s", path));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    remove(path);
    return 0;
}

void folder_remove(const char *path)
{
    nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

bool file_same(const char *a, const char *b)
{
    struct stat one, two;
    return stat(a, &one) == 0 && stat(b, &two) == 0 && one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}
