#include "cmd/live/examination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/load.h"
#include "cmd/open.h"
#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "report/job/gather.h"

enum {
    // Not the lowest priority: a commit waits for a reader that is in a page of rows.
    NICENESS = 10
};

// Signals to the process group are for the job, and a reader that was suspended would block its commits.
static int spawn(struct examination *examination, char *const *arguments)
{
    sigset_t all;
    sigfillset(&all);
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_t files;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawn_file_actions_init(&files);
    int cause = posix_spawn_file_actions_adddup2(&files, examination->answer_file, STDOUT_FILENO);
    cause = cause ? cause : posix_spawn_file_actions_addopen(&files, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    cause = cause ? cause
                  : posix_spawn(&examination->pid, "/proc/self/exe", &files, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&files);
    posix_spawnattr_destroy(&attributes);
    return cause;
}

bool examination_start(struct examination *examination, const char *path, enum examination_aim aim,
                       int64_t known_us, struct error *error)
{
    char known[24];
    snprintf(known, sizeof known, "%" PRId64, known_us);
    char *const arguments[] = {
        "gpumem", EXAMINATION_WORD, (char *)path, aim == FOR_PRESENT ? "present" : "verdict", known, NULL};
    examination->started_us = clock_steady_us();
    examination->answer_file = memfd_create("gpumem", MFD_CLOEXEC);
    int cause = examination->answer_file < 0 ? errno : spawn(examination, arguments);
    if (!cause) {
        setpriority(PRIO_PROCESS, (id_t)examination->pid, getpriority(PRIO_PROCESS, 0) + NICENESS);
        return true;
    }
    if (examination->answer_file >= 0)
        close(examination->answer_file);
    examination->pid = 0;
    return FAIL_MACHINE(error, "cannot start a process to read %s: %s", path, strerror(cause));
}

// The answer is the glance and then the CPU time, since `record` reaps all its children and keeps no account.
static struct glance *read_answer(struct examination *examination, int status)
{
    int file = examination->answer_file;
    struct glance head, *glance;
    if (pread(file, &head, sizeof head, 0) == sizeof head) {
        size_t size = glance_size(&head);
        glance = heap_resize(NULL, size);
        if (pread(file, glance, size, 0) == (ssize_t)size &&
            pread(file, &examination->cost_us, sizeof(int64_t), (off_t)size) == sizeof(int64_t))
            return glance;
        free(glance);
    }
    examination->cost_us = clock_steady_us() - examination->started_us;
    glance = HEAP_NEW(struct glance);
    error_set(&glance->error, FAULT_MACHINE, "the reading of the trace was cut short: %s",
              WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "the host is out of memory");
    return glance;
}

struct glance *examination_answer(struct examination *examination)
{
    int status = 0;
    if (!examination->pid || !waitpid(examination->pid, &status, WNOHANG))
        return NULL;
    examination->pid = 0;
    struct glance *glance = read_answer(examination, status);
    close(examination->answer_file);
    return glance;
}

void examination_cancel(struct examination *examination)
{
    if (!examination->pid)
        return;
    if (!waitpid(examination->pid, NULL, WNOHANG) && kill(examination->pid, SIGKILL) == 0)
        waitpid(examination->pid, NULL, 0);
    close(examination->answer_file);
    examination->pid = 0;
}

static bool examine(const char *path, bool present, int64_t known_us, struct glance **glance,
                    struct error *error)
{
    struct opened_report opened = {0};
    if (!cli_open_trace(path, &opened.trace, error))
        return false;
    const struct run *run = &trace_catalog(opened.trace)->run;
    struct report_options options = {.at_event = present && !run->finished ? INT64_MAX : 0,
                                     .unless_failed = true};
    bool ok = report_build(opened.trace, &options, &opened.report, error);
    if (ok) {
        struct job job;
        job_init(&job);
        job_add(&job, &opened.report);
        job_finish(&job);
        opened.report.first_gpu = job.focus ? job.focus->gpu_in_trace : 0;
        *glance =
            glance_take(opened.trace, &opened.report, known_us - MIN(MAX(run->started_us, 0), known_us));
        job_free(&job);
    }
    cli_close_report(&opened);
    return ok;
}

int examination_run(int count, char **arguments)
{
    if (count != 4)
        return FAULT_INPUT;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct glance failed = {0}, *glance = &failed;
    bool ok = examine(arguments[1], !strcmp(arguments[2], "present"), strtoll(arguments[3], NULL, 10),
                      &glance, &failed.error);
    fwrite(glance, glance_size(glance), 1, stdout);
    fwrite(&(int64_t){clock() / (CLOCKS_PER_SEC / 1000000)}, sizeof(int64_t), 1, stdout);
    if (ok)
        free(glance);
    return 0;
}
