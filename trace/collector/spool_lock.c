#include "trace/collector/spool_lock.h"

#include <errno.h>
#include <linux/fs.h>
#include <poll.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/files.h"
#include "lib/heap.h"

enum {
    // Longer than a collector takes between beats.
    WATCH_MS = 2500,
    QUIET_US = 600000000,
};

bool spool_lock_is_held(const char *path)
{
    // Over NFS, an exclusive lock needs a file that is open for writing.
    int file = open(path, O_RDWR | O_CLOEXEC | O_NONBLOCK);
    bool locked = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (file >= 0)
        close(file);
    return locked;
}

// Opened each time, since only that makes a network file system look again.
static enum spool_lock_state look(const char *spool_path, struct spool_owner *owner)
{
    char *path = heap_format("%s/" SPOOL_OWNER_FILE, spool_path);
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    free(path);
    if (file < 0)
        return SPOOL_LOCK_NONE;
    bool locked = flock(file, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    bool valid = read(file, owner, sizeof *owner) == sizeof *owner && owner->magic == SPOOL_OWNER_MAGIC;
    close(file);
    return locked ? SPOOL_LOCK_RUNS : valid ? SPOOL_LOCK_DEAD : SPOOL_LOCK_NONE;
}

static enum spool_lock_state judge_unlocked(const char *spool_path, const struct spool_owner *owner)
{
    struct process_identity own = process_identity_own();
    if (owner->exit_status >= 0)
        return SPOOL_LOCK_DEAD;
    if (process_identity_same_machine(&owner->collector, &own))
        return process_identity_runs(&owner->collector, &own) ? SPOOL_LOCK_RUNS : SPOOL_LOCK_DEAD;
    if (owner->seen_us < clock_now_us() - QUIET_US)
        return SPOOL_LOCK_DEAD;
    poll(NULL, 0, WATCH_MS);
    struct spool_owner later = *owner;
    return look(spool_path, &later) == SPOOL_LOCK_NONE || later.seen_us != owner->seen_us ? SPOOL_LOCK_RUNS
                                                                                          : SPOOL_LOCK_QUIET;
}

enum spool_lock_state spool_lock_probe(const char *spool_path, struct spool_owner *owner)
{
    enum spool_lock_state state = look(spool_path, owner);
    return state == SPOOL_LOCK_DEAD ? judge_unlocked(spool_path, owner) : state;
}

bool spool_lock_set_aside(const char *trace_path, const char *spool_path, struct error *error)
{
    char *old = heap_format("%s" FILE_OLD SPOOL_SUFFIX, trace_path);
    folder_remove(old);
    bool moved = file_set_aside(trace_path, error) &&
                 (rename(spool_path, old) == 0 || FAIL_ERRNO(error, "cannot keep %s as %s", spool_path, old));
    free(old);
    return moved;
}

// On a full Btrfs, a store to a mapped page that must first be copied would end the program with SIGBUS.
static void write_in_place(const char *spool_path)
{
    int folder = open(spool_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC), flags;
    if (folder < 0)
        return;
    if (ioctl(folder, FS_IOC_GETFLAGS, &flags) == 0)
        (void)ioctl(folder, FS_IOC_SETFLAGS, &(int){flags | FS_NOCOW_FL});
    close(folder);
}

static bool open_private(const char *trace_path, const char *spool_path, int *file, struct error *error)
{
    struct stat status;
    if (mkdir(spool_path, 0700) != 0) {
        if (errno == EACCES || errno == EPERM)
            return FAIL_MACHINE(error, "cannot write beside %s: %s", trace_path, strerror(errno));
        if (errno != EEXIST || lstat(spool_path, &status) != 0)
            return FAIL_ERRNO(error, "cannot write beside %s", trace_path);
        if (!S_ISDIR(status.st_mode) || status.st_uid != geteuid() || chmod(spool_path, 0700) != 0)
            return FAIL(error, "%s is not a folder of yours: choose another name with -o", spool_path);
    }
    write_in_place(spool_path);
    char *path = heap_format("%s/" SPOOL_OWNER_FILE, spool_path);
    *file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    bool ok = *file >= 0 || FAIL_ERRNO(error, "cannot write beside %s", trace_path);
    free(path);
    return ok;
}

bool spool_lock_claim(const char *trace_path, const char *spool_path, int *file, struct error *error)
{
    struct spool_owner owner;
    enum spool_lock_state state = spool_lock_probe(spool_path, &owner);
    if (state >= SPOOL_LOCK_QUIET && !spool_lock_set_aside(trace_path, spool_path, error))
        return false;
    if (state != SPOOL_LOCK_RUNS) {
        if (!open_private(trace_path, spool_path, file, error))
            return false;
        // Some network file systems have no locks, and a reader takes this one for an instant.
        for (int tries = 0; tries < 10; tries++, poll(NULL, 0, 10))
            if (flock(*file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK)
                return true;
        close(*file);
        *file = -1;
    }
    return FAIL(error,
                "another gpumem is recording to %s: choose another name with -o, such as trace.%%h.%%p.db",
                trace_path);
}

bool spool_lock_sign(int file, int64_t started_us, struct error *error)
{
    struct stat stream = {0};
    fstat(STDERR_FILENO, &stream);
    struct spool_owner owner = {.magic = SPOOL_OWNER_MAGIC,
                                .collector = process_identity_own(),
                                .started_us = started_us,
                                .seen_us = clock_now_us(),
                                .stderr_device = stream.st_dev,
                                .stderr_inode = stream.st_ino,
                                .exit_status = -1};
    errno = ENOSPC;
    return pwrite(file, &owner, sizeof owner, 0) == sizeof owner ||
           FAIL_ERRNO(error, "cannot write the spool");
}

struct spool_owner spool_lock_beat(int file, int exit_status)
{
    struct spool_owner owner = {.seen_us = clock_now_us(), .exit_status = exit_status};
    // Closing any descriptor of the file sends what was written to a network file system's server.
    if (pwrite(file, &owner.seen_us, sizeof owner.seen_us, offsetof(struct spool_owner, seen_us)) > 0 &&
        pwrite(file, &owner.exit_status, sizeof owner.exit_status,
               offsetof(struct spool_owner, exit_status)) > 0)
        close(dup(file));
    return pread(file, &owner, sizeof owner, 0) == sizeof owner ? owner : (struct spool_owner){0};
}
