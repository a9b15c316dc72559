#include "cmd/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/descendants.h"
#include "cmd/relay.h"
#include "lib/containers.h"

static pid_t child; // 0 once it has ended
static int wait_status;

static void wake(int number)
{
}

void child_prepare(void)
{
    int file;
    while ((file = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && file <= STDERR_FILENO)
        ;
    if (file >= 0)
        close(file);
    static const int endings[] = {SIGPIPE, SIGXFSZ};
    struct sigaction inherited;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], NULL, &inherited) == 0 && inherited.sa_handler != SIG_IGN)
            sigaction(endings[i], &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, NULL);
}

static _Noreturn void become(char *const *arguments, char *const *settings, int report)
{
    while (*settings && putenv(*settings) == 0)
        settings++;
    if (!*settings)
        execvp(*arguments, arguments);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0);
}

static int cannot_run(const char *program, struct error *error)
{
    int exit_status = errno == ENOENT ? 127 : 126;
    error_set_errno(error, "cannot run %s", program);
    return exit_status;
}

int child_replace_us(char *const *arguments, struct error *error)
{
    execvp(*arguments, arguments);
    return cannot_run(*arguments, error);
}

bool child_start(char *const *arguments, char *const *settings, int *exit_status, struct error *error)
{
    descendants_keep();
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0) {
        *exit_status = cannot_run(*arguments, error);
        return false;
    }
    sigset_t all, mask;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &mask);
    struct sigaction inherited;
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = wake, .sa_flags = SA_RESTART}, &inherited);
    pid_t pid = fork();
    int cause = errno;
    if (!pid) {
        sigaction(SIGCHLD, &inherited, NULL);
        sigprocmask(SIG_SETMASK, &mask, NULL);
        become(arguments, settings, report[1]);
    }
    close(report[1]);
    bool started = pid > 0 && read(report[0], &cause, sizeof cause) <= 0;
    close(report[0]);
    if (started) {
        child = pid;
        relay_start(pid, arguments);
    } else if (pid > 0) {
        waitpid(pid, NULL, 0);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (started)
        return true;
    errno = cause;
    *exit_status = cannot_run(*arguments, error);
    return false;
}

bool child_wait(int milliseconds)
{
    int status;
    for (pid_t ended;
         child && (ended = waitpid(-1, &status, milliseconds == WAIT_FOREVER ? 0 : WNOHANG)) > 0;) {
        relay_note_ending(ended);
        if (ended == child) {
            wait_status = status;
            child = 0;
        }
    }
    // SIGCHLD cuts this short.
    if (child && milliseconds > 0)
        poll(NULL, 0, milliseconds);
    return !child;
}

bool child_left_others(void)
{
    while (waitpid(-1, NULL, WNOHANG) > 0)
        ;
    pid_t *others = descendants_list();
    bool any = arrlen(others) > 0;
    arrfree(others);
    return any;
}

int child_exit_status(void)
{
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void child_copy_signal(void)
{
    if (!WIFSIGNALED(wait_status))
        return;
    // Our core would only overwrite the child's.
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, WTERMSIG(wait_status));
    signal(WTERMSIG(wait_status), SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(WTERMSIG(wait_status));
}
