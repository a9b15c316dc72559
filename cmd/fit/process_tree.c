#include "cmd/fit/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/descendants.h"
#include "lib/containers.h"

static _Noreturn void become(char *const *arguments, char *const *settings, int output, int report)
{
    while (*settings && putenv(*settings) == 0)
        settings++;
    int input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (!*settings && setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && input >= 0 &&
        dup2(input, STDIN_FILENO) >= 0 && dup2(output, STDOUT_FILENO) >= 0 &&
        dup2(output, STDERR_FILENO) >= 0)
        execvp(*arguments, arguments);
    int cause = errno;
    _exit(write(report, &cause, sizeof cause) < 0);
}

bool process_tree_start(char *const *arguments, char *const *settings, int output, pid_t *pid,
                        struct error *error)
{
    descendants_keep();
    signal(SIGCHLD, SIG_DFL);
    int report[2];
    if (pipe2(report, O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, "cannot run %s", *arguments);
    *pid = fork();
    if (!*pid)
        become(arguments, settings, output, report[1]);
    int cause = errno;
    close(report[1]);
    bool started = *pid > 0 && read(report[0], &cause, sizeof cause) <= 0;
    close(report[0]);
    errno = cause;
    return started || FAIL_ERRNO(error, "cannot run %s", *arguments);
}

bool process_tree_ended(pid_t pid, int *exit_status)
{
    int status;
    if (waitpid(pid, &status, WNOHANG) != pid)
        return false;
    *exit_status = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    return true;
}

// Launchers give their workers sessions of their own, so one process group is not all. All are stopped first,
// or one could see another die, and save its state.
void process_tree_kill(void)
{
    for (bool killed = true; killed;) {
        pid_t *tree = descendants_list();
        killed = false;
        FOR_EACH (pid, tree)
            kill(*pid, SIGSTOP);
        for (ptrdiff_t i = arrlen(tree) - 1; i >= 0; i--)
            killed |= kill(tree[i], SIGKILL) == 0;
        arrfree(tree);
        for (int options = killed ? 0 : WNOHANG; waitpid(-1, NULL, options) > 0;)
            options = WNOHANG;
    }
}
