// Trials run in child processes: stb_ds keeps a global seed, which threads would race for.
#include "replay/tune/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/cores.h"

enum {
    MOST_WORKERS = 32 // each holds a replay in memory
};

// Shared with the workers.
struct board {
    atomic_size_t next;
    atomic_bool failed;
    struct error error;
    size_t count;
    struct trial trials[];
};

static size_t worker_count(size_t trials)
{
    size_t cores = cores_usable();
    return MIN(MIN(cores, trials), MOST_WORKERS);
}

// An SQLite connection must not be used across a fork, so a worker has its own.
struct connection {
    const struct trace *original;
    struct trace *own;
};

static bool connect_to(struct connection *connection, const struct trace *trace, struct error *error)
{
    if (connection->original == trace)
        return true;
    if (connection->original)
        trace_close(connection->own);
    connection->original = trace;
    return trace_reopen(trace, &connection->own, error);
}

// Writes a byte to `ticks` for each trial that it finishes.
static _Noreturn void work(struct board *board, int ticks)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    struct error error;
    struct connection connection = {0};
    bool ok = true;
    for (size_t i; ok && !board->failed && (i = board->next++) < board->count;) {
        struct trial *trial = &board->trials[i];
        ok = connect_to(&connection, trial->trace, &error) && trial->method(connection.own, trial, &error) &&
             (write(ticks, "", 1) == 1 || FAIL_ERRNO(&error, "cannot report a simulation"));
    }
    if (!ok && !atomic_exchange(&board->failed, true))
        board->error = error;
    _exit(0);
}

// Returns how many trials were finished, once all the workers have ended.
static size_t follow(int ticks, size_t count, const char *stage, progress_shower *progress)
{
    size_t done = 0;
    for (;;) {
        char tick;
        if (progress)
            progress(stage, done, count);
        ssize_t got = read(ticks, &tick, 1);
        if (got == 0 || (got < 0 && errno != EINTR))
            return done;
        done += got > 0;
    }
}

static bool supervise(struct board *board, const char *stage, progress_shower *progress, struct error *error)
{
    int ticks[2];
    if (pipe2(ticks, O_CLOEXEC) != 0)
        return FAIL_ERRNO(error, "cannot start the simulations");
    pid_t workers[MOST_WORKERS];
    size_t started = 0;
    // Fewer than we asked for will do.
    for (size_t wanted = worker_count(board->count); started < wanted && (workers[started] = fork()) >= 0;
         started++)
        if (!workers[started])
            work(board, ticks[1]);
    bool ok = started || FAIL_MACHINE(error, "cannot start the simulations: %s", strerror(errno));
    close(ticks[1]);
    size_t done = follow(ticks[0], board->count, stage, progress);
    close(ticks[0]);
    const char *ending = "it exited early";
    for (size_t i = 0; i < started; i++) {
        int status = 0;
        while (waitpid(workers[i], &status, 0) < 0 && errno == EINTR)
            ;
        ending = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : ending;
    }
    if (board->failed)
        *error = board->error;
    return ok && !board->failed &&
           (done == board->count || FAIL_MACHINE(error, "a simulation died (%s)", ending));
}

bool trials_run(struct trial *trials, const char *stage, progress_shower *progress, struct error *error)
{
    size_t bytes = arrlenu(trials) * sizeof *trials;
    if (!bytes)
        return true;
    struct board *board =
        mmap(NULL, sizeof *board + bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (board == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot start the simulations");
    board->count = arrlenu(trials);
    memcpy(board->trials, trials, bytes);
    bool ok = supervise(board, stage, progress, error);
    memcpy(trials, board->trials, bytes);
    munmap(board, sizeof *board + bytes);
    return ok;
}
