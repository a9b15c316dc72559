#include "lib/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/array.h"

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1,
                                SIGUSR2, SIGALRM, SIGXCPU, SIGURG,  SIGWINCH};

static volatile sig_atomic_t child; // 0 once it has ended
static int wait_status;

static void pass_on(int number, siginfo_t *info, void *context)
{
    // What a terminal sends reaches the whole process group, so the child has it already.
    int saved_errno = errno;
    bool from_terminal = info->si_code == SI_KERNEL && (number != SIGHUP || getsid(0) != getpid());
    if (child && !from_terminal && info->si_pid != child)
        kill(child, number);
    errno = saved_errno;
}

static void wake(int number)
{
}

static void take_signals(void)
{
    struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaction(passed_on[i], &action, NULL);
    // A closed pipe or a limit on file sizes must not end us before the child.
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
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

bool child_start(char *const *arguments, char *const *settings, int *exit_status, struct error *error)
{
    *exit_status = 126;
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, "cannot run %s", *arguments);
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
        take_signals();
    } else if (pid > 0) {
        waitpid(pid, NULL, 0);
    }
    sigprocmask(SIG_SETMASK, &mask, NULL);
    if (started)
        return true;
    *exit_status = cause == ENOENT ? 127 : 126;
    errno = cause;
    return FAIL_ERRNO(error, "cannot run %s", *arguments);
}

bool child_wait(int milliseconds)
{
    if (child && waitpid(child, &wait_status, milliseconds == WAIT_FOREVER ? 0 : WNOHANG) > 0)
        child = 0;
    // SIGCHLD cuts this short.
    if (child && milliseconds > 0)
        poll(NULL, 0, milliseconds);
    return !child;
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
