#include "cmd/relay.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/array.h"

enum {
    // A scheduler signals a job's processes one after another.
    PATIENCE_MS = 200,
    // How much later than the witness we may get to a signal.
    MEMORY_MS = 2000,
    // Slurm and `timeout` send a signal twice in a row, and the witness may get as one what we get as two.
    REPEAT_MS = 100,
    TICK_MS = 50,
    MOST_WAITING = 64,
    SYSCALL_CLOSE_RANGE = 436,
};

static const int passed_on[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,  SIGUSR1, SIGUSR2,
                                SIGALRM, SIGXCPU, SIGURG,  SIGWINCH, SIGPWR};

struct arrival {
    int number;
    pid_t sender;
    int64_t time_ms;
};

struct witness {
    struct sighting {
        pid_t sender;
        int64_t until_ms; // it accounts for the same signal to us until then
    } sightings[NSIG];
    struct arrival waiting[MOST_WAITING]; // ours, oldest first
    size_t count;
};

static volatile sig_atomic_t command, to_witness = -1;
static pid_t witness_pid;

static int64_t now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

// Drops the waiting signals that the command has had, and passes on those that came by `due_ms`.
static void settle(struct witness *witness, int64_t due_ms)
{
    size_t kept = 0;
    for (size_t i = 0; i < witness->count; i++) {
        struct arrival ours = witness->waiting[i];
        struct sighting *sighting = &witness->sightings[ours.number];
        if (sighting->sender == ours.sender && ours.time_ms <= sighting->until_ms)
            sighting->until_ms = MIN(sighting->until_ms, ours.time_ms + REPEAT_MS);
        else if (ours.time_ms <= due_ms)
            kill(command, ours.number);
        else
            witness->waiting[kept++] = ours;
    }
    witness->count = kept;
}

static _Noreturn void bear_witness(int from_parent, const sigset_t *signals, pid_t group)
{
    struct pollfd sources[] = {{signalfd(-1, signals, SFD_NONBLOCK), POLLIN}, {from_parent, POLLIN}};
    struct witness witness = {0};
    for (bool orphaned = false; !orphaned;) {
        poll(sources, witness.count < MOST_WAITING ? 2 : 1, TICK_MS);
        // A command that leaves our group no longer gets the group's signals, and so neither may the witness.
        bool missed = getpgrp() == group && getpgid(command) != group && setpgid(0, 0) == 0;
        int64_t time_ms = now_ms();
        for (struct signalfd_siginfo info; read(sources[0].fd, &info, sizeof info) == sizeof info;)
            if (!missed)
                witness.sightings[info.ssi_signo] =
                    (struct sighting){(pid_t)info.ssi_pid, time_ms + MEMORY_MS};
        ssize_t size = -1;
        while (witness.count < MOST_WAITING &&
               (size = read(from_parent, &witness.waiting[witness.count], sizeof *witness.waiting)) > 0)
            witness.count++;
        orphaned = !size;
        settle(&witness, orphaned ? INT64_MAX : time_ms - PATIENCE_MS);
    }
    _exit(0);
}

// `pkill gpumem` must miss the witness, as it misses the command, and `pkill -f train.py` must hit both.
static void take_the_commands_name(char *const *arguments)
{
    prctl(PR_SET_NAME, "signal-witness");
    char *start = program_invocation_name;
    size_t own = (size_t)(*arguments - start);
    if (*arguments > start && own < (size_t)sysconf(_SC_ARG_MAX))
        memset(start, ' ', own);
}

// The witness must hold no lock or stream of ours.
static void keep_only(int file)
{
    dup2(file, STDIN_FILENO);
    if (syscall(SYSCALL_CLOSE_RANGE, STDOUT_FILENO, ~0U, 0) != 0)
        for (int other = STDOUT_FILENO; other < getdtablesize() && other < UINT16_MAX; other++)
            close(other);
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    // What a terminal sends reaches the whole process group, so the command has it already.
    bool from_terminal = info->si_code == SI_KERNEL && (number != SIGHUP || getsid(0) != getpid());
    struct arrival arrival = {number, info->si_pid, now_ms()};
    if (command && !from_terminal && info->si_pid != command &&
        write(to_witness, &arrival, sizeof arrival) < 0)
        kill(command, number);
    errno = saved_errno;
}

void relay_start(pid_t pid, char *const *arguments)
{
    command = pid;
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(passed_on); i++)
        sigaddset(&signals, passed_on[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&signals, number);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) == 0) {
        if (!(witness_pid = fork())) {
            keep_only(ends[0]);
            take_the_commands_name(arguments);
            bear_witness(STDIN_FILENO, &signals, getpgrp());
        }
        close(ends[0]);
        to_witness = ends[1];
    }
    struct sigaction action = {.sa_sigaction = pass_on, .sa_flags = SA_SIGINFO | SA_RESTART};
    for (int number = 1; number <= SIGRTMAX; number++)
        if (sigismember(&signals, number))
            sigaction(number, &action, NULL);
}

void relay_note_ending(pid_t pid)
{
    witness_pid = pid == witness_pid ? 0 : witness_pid;
    if (pid != command)
        return;
    command = 0;
    if (witness_pid > 0 && kill(witness_pid, SIGKILL) == 0)
        while (waitpid(witness_pid, NULL, 0) < 0 && errno == EINTR)
            ;
    witness_pid = 0;
}
