#include "trace/collector/resume.h"

#include <errno.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "lib/files.h"
#include "lib/heap.h"
#include "trace/collector/collector.h"
#include "trace/collector/readers.h"
#include "trace/collector/spool_lock.h"
#include "trace/store/writer.h"

enum {
    // The processes of a group that was killed do not all end at once.
    DYING_MS = 1000,
    STEP_MS = 20,
};

struct rescue {
    const char *name;
    char *path, *spool, *first;
    struct spool_owner owner;
    bool foreign; // the spool is of another trace, which had this name
    bool whole;   // no more events can come
};

static bool copy_with_journal(const char *from, const char *to, struct error *error)
{
    char *from_journal = heap_format("%s" FILE_JOURNAL, from),
         *to_journal = heap_format("%s" FILE_JOURNAL, to);
    unlink(to_journal);
    bool ok = file_copy(from, to, error) &&
              (access(from_journal, F_OK) != 0 || file_copy(from_journal, to_journal, error));
    if (!ok)
        unlink(to_journal);
    free(from_journal);
    free(to_journal);
    return ok;
}

static bool collect(struct rescue *rescue, struct collector *collector, struct error *error)
{
    const struct run *run = &collector_catalog(collector)->run;
    rescue->foreign = run->started_us != rescue->owner.started_us;
    rescue->whole = run->finished;
    if (rescue->foreign || rescue->whole)
        return true;
    for (int waited = 0; !(rescue->whole = !collector_has_running(collector)) && waited < DYING_MS;
         waited += STEP_MS)
        poll(NULL, 0, STEP_MS);
    return rescue->whole ? collector_finish(collector, rescue->owner.exit_status, error)
                         : collector_drain(collector, error);
}

static bool complete_copy(struct rescue *rescue, const char *copy, struct error *error)
{
    struct collector *collector;
    if (!copy_with_journal(access(rescue->first, F_OK) == 0 ? rescue->first : rescue->path, copy, error) ||
        !collector_resume(copy, rescue->spool, &rescue->owner, &collector, error))
        return false;
    bool ok = collect(rescue, collector, error);
    collector_close(collector);
    return ok;
}

static bool offer(const struct rescue *rescue, const char *path, enum resume_outcome *outcome,
                  struct trace **copy, struct error *error)
{
    *outcome = rescue->foreign ? RESUME_NEEDLESS : RESUME_COPY;
    return rescue->foreign || !copy || trace_open_copy(path, rescue->name, copy, error);
}

// The trace's own journal must be gone before another file takes its name.
static bool rescue_in_place(struct rescue *rescue, enum resume_outcome *outcome, struct trace **copy,
                            struct error *error)
{
    char *path = heap_format("%s/copy", rescue->spool);
    bool ok = (access(rescue->first, F_OK) != 0 || file_replace(rescue->first, rescue->path, error)) &&
              writer_roll_back(rescue->path, error) && complete_copy(rescue, path, error);
    if (ok && rescue->whole && !rescue->foreign) {
        ok = rename(path, rescue->path) == 0 || FAIL_ERRNO(error, "cannot write %s", rescue->path);
        *outcome = ok ? RESUME_DONE : RESUME_NEEDLESS;
    } else if (ok) {
        ok = offer(rescue, path, outcome, copy, error);
    }
    unlink(path);
    free(path);
    return ok;
}

static bool rescue_elsewhere(struct rescue *rescue, enum resume_outcome *outcome, struct trace **copy,
                             struct error *error)
{
    const char *folder = getenv("TMPDIR");
    char *near = heap_format("%s/gpumem", folder && *folder ? folder : "/tmp"), *path;
    bool made = file_draft(near, &path, error);
    free(near);
    if (!made)
        return false;
    bool ok = complete_copy(rescue, path, error) && offer(rescue, path, outcome, copy, error);
    file_discard(path);
    free(path);
    return ok;
}

// Waits for another command that is at the same work. -1 where we may not change the spool.
static int lock_spool(const char *spool)
{
    struct stat status;
    if (lstat(spool, &status) != 0 || status.st_uid != geteuid())
        return -1;
    char *path = heap_format("%s/rescue", spool);
    int file = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    free(path);
    while (file >= 0 && flock(file, LOCK_EX) != 0 && errno == EINTR)
        ;
    return file;
}

static bool attempt(struct rescue *rescue, enum resume_outcome *outcome, struct trace **copy,
                    struct error *error)
{
    enum spool_lock_state state = spool_lock_probe(rescue->spool, &rescue->owner);
    if (state == SPOOL_LOCK_RUNS && copy)
        readers_join(rescue->spool);
    if (state < SPOOL_LOCK_QUIET || (access(rescue->path, F_OK) != 0 && access(rescue->first, F_OK) != 0))
        return true;
    int lock = state == SPOOL_LOCK_DEAD ? lock_spool(rescue->spool) : -1;
    bool ok =
        (state == SPOOL_LOCK_DEAD && spool_lock_probe(rescue->spool, &rescue->owner) != SPOOL_LOCK_DEAD) ||
        (lock >= 0 && rescue_in_place(rescue, outcome, copy, error)) ||
        (copy ? rescue_elsewhere(rescue, outcome, copy, error) : lock < 0);
    if (*outcome == RESUME_DONE) {
        char *owner = heap_format("%s/" SPOOL_OWNER_FILE, rescue->spool);
        unlink(owner);
        free(owner);
    }
    if (lock >= 0)
        close(lock);
    if (*outcome == RESUME_DONE)
        folder_remove(rescue->spool);
    return ok;
}

bool resume_trace(const char *path, enum resume_outcome *outcome, struct trace **copy, struct error *error)
{
    *outcome = RESUME_NEEDLESS;
    struct rescue rescue = {.name = path, .path = realpath(path, NULL)};
    rescue.path = rescue.path ? rescue.path : heap_copy(path);
    rescue.spool = heap_format("%s" SPOOL_SUFFIX, rescue.path);
    rescue.first = heap_format("%s/" SPOOL_FIRST_TRACE, rescue.spool);
    bool ok = attempt(&rescue, outcome, copy, error) ||
              FAIL_WITHIN(error, "cannot recover the events in %s", rescue.spool);
    free(rescue.path);
    free(rescue.spool);
    free(rescue.first);
    return ok;
}
