#include "lib/files.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/cleanup_files.h"
#include "lib/heap.h"
#include "lib/text.h"

enum {
    DEEPEST_FOLDER = 16
};

bool file_shipped(const char *name, char **path, struct error *error)
{
    char *program = realpath("/proc/self/exe", NULL);
    if (!program)
        return FAIL_MACHINE(error, "cannot tell where gpumem is installed: /proc/self/exe: %s",
                            strerror(errno));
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

bool file_replaceable(const char *path, struct error *error)
{
    struct stat status;
    return stat(path, &status) != 0 || S_ISREG(status.st_mode) ||
           FAIL(error, "cannot write %s: it is not a regular file", path);
}

bool file_draft(const char *path, char **draft, struct error *error)
{
    if (!file_replaceable(path, error))
        return false;
    *draft = heap_format("%s.XXXXXX", path);
    int file = mkostemp(*draft, O_CLOEXEC);
    if (file >= 0) {
        cleanup_files_add(*draft);
        close(file);
        return true;
    }
    error_set_errno(error, "cannot write %s", path);
    free(*draft);
    return false;
}

void file_discard(const char *draft)
{
    unlink(draft);
    cleanup_files_forget(draft);
}

// SQLite would apply a journal that was left behind to the next file of that name.
static bool move_with_journal(const char *from, const char *to)
{
    char from_journal[PATH_MAX + 16], to_journal[PATH_MAX + 16];
    snprintf(from_journal, sizeof from_journal, "%s" FILE_JOURNAL, from);
    snprintf(to_journal, sizeof to_journal, "%s" FILE_JOURNAL, to);
    if (rename(from, to) != 0)
        return false;
    if (rename(from_journal, to_journal) != 0)
        unlink(to_journal);
    return true;
}

bool file_set_aside(const char *path, struct error *error)
{
    char old[PATH_MAX + 8];
    snprintf(old, sizeof old, "%s" FILE_OLD, path);
    return move_with_journal(path, old) || errno == ENOENT ||
           FAIL_ERRNO(error, "cannot keep %s as %s", path, old);
}

bool file_replace(const char *draft, const char *path, struct error *error)
{
    bool existed = access(path, F_OK) == 0;
    if (!file_set_aside(path, error))
        return false;
    if (move_with_journal(draft, path)) {
        cleanup_files_forget(draft);
        return true;
    }
    error_set_errno(error, "cannot write %s", path);
    char old[PATH_MAX + 8];
    snprintf(old, sizeof old, "%s" FILE_OLD, path);
    if (existed && !move_with_journal(old, path))
        error_prefix(error, "the older trace is now %s", old);
    return false;
}

bool file_copy(const char *from, const char *to, struct error *error)
{
    int in = open(from, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    int out = in < 0 ? -1 : open(to, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    ssize_t left = out < 0 ? -1 : 1;
    for (char buffer[1 << 16]; left > 0 && (left = read(in, buffer, sizeof buffer)) > 0;)
        for (ssize_t done = 0, step; done < left; done += step)
            if ((step = write(out, buffer + done, (size_t)(left - done))) < 0)
                left = -1;
    bool ok = (out >= 0 && close(out) == 0 && !left) || FAIL_ERRNO(error, "cannot copy %s to %s", from, to);
    if (in >= 0)
        close(in);
    return ok;
}

// glibc's own listings take from the heap, and this must work where that has run out.
// NOLINTNEXTLINE(misc-no-recursion): `depth` bounds it
static void remove_at(int parent, const char *name, int depth)
{
    if (unlinkat(parent, name, 0) == 0 || !depth)
        return;
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder >= 0) {
        struct dirent64 entries[8];
        for (long size; (size = syscall(SYS_getdents64, folder, entries, sizeof entries)) > 0;)
            for (const struct dirent64 *entry = entries; (const char *)entry < (const char *)entries + size;
                 entry = (const void *)((const char *)entry + entry->d_reclen))
                if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
                    remove_at(folder, entry->d_name, depth - 1);
        close(folder);
    }
    unlinkat(parent, name, AT_REMOVEDIR);
}

void folder_remove(const char *path)
{
    remove_at(AT_FDCWD, path, DEEPEST_FOLDER);
}

bool file_is_pipe(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISFIFO(status.st_mode);
}

bool file_same(const char *a, const char *b)
{
    struct stat one, two;
    return stat(a, &one) == 0 && stat(b, &two) == 0 && one.st_dev == two.st_dev && one.st_ino == two.st_ino;
}
