// A thread draws it, so that it moves whatever the verb is waiting for. That thread takes no lock but ours,
// which makes it safe beside a fork.
#include "cmd/progress_line.h"

#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/progress.h"
#include "lib/size.h"
#include "lib/text.h"

#define CLEAR_LINE "\r\033[K"

enum {
    TICK_NS = 100000000,
    // A note says nothing of the present after so long.
    STALE_US = 2000000,
    BAR_WIDTH = 24,
    LONGEST_LINE = 200,
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;

static struct {
    pid_t owner; // 0 while there is no line
    pthread_t thread;
    const char *verb;
    int64_t started_us, delay_us, noted_us;
    unsigned notes;
    char stage[LONGEST_LINE], drawn[LONGEST_LINE];
    size_t done, count;
    bool stopping;
} line;

static bool is_ours(void)
{
    return line.owner && line.owner == getpid();
}

static void put(const char *text)
{
    char whole[sizeof CLEAR_LINE + LONGEST_LINE];
    pid_t foreground = tcgetpgrp(STDERR_FILENO);
    if (text_equal(text, line.drawn) || (foreground > 0 && foreground != getpgrp()))
        return;
    int length = snprintf(whole, sizeof whole, CLEAR_LINE "%s", text);
    if (write(STDERR_FILENO, whole, (size_t)length) > 0)
        snprintf(line.drawn, sizeof line.drawn, "%s", text);
}

static void add_bar(char *text, uint64_t done, uint64_t total)
{
    if (total)
        text_append(text, LONGEST_LINE, "[%-*.*s] ", BAR_WIDTH,
                    (int)((double)MIN(done, total) / (double)total * BAR_WIDTH), "########################");
}

static void describe(char *text, int64_t now_us)
{
    const struct progress_board *board = progress_board;
    line.noted_us = board->notes == line.notes ? line.noted_us : now_us;
    line.notes = board->notes;
    if (*line.stage) {
        add_bar(text, line.done, line.count);
        text_append(text, LONGEST_LINE, line.count ? "%s, %zu of %zu" : "%s", line.stage, line.done,
                    line.count);
    } else if (board->doing && now_us - line.noted_us < STALE_US && board->done != board->total) {
        add_bar(text, board->done, board->total);
        text_append(text, LONGEST_LINE, board->passes > 1 ? "%s, pass %u" : "%s", board->doing,
                    board->passes);
    } else {
        text_append(text, LONGEST_LINE, "working");
    }
}

static void draw(void)
{
    int64_t now_us = clock_steady_us();
    char text[LONGEST_LINE] = "";
    text_append(text, sizeof text, "gpumem %s: ", line.verb);
    describe(text, now_us);
    text_append(text, sizeof text, ", %d s", (int)((now_us - line.started_us) / 1000000));
    // A line that wraps cannot be taken back.
    struct winsize size;
    if (ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_col <= sizeof text)
        text[size.ws_col - 1] = '\0';
    if (now_us - line.started_us >= line.delay_us)
        put(text);
}

static void *tick(void *running)
{
    sem_post(running);
    pthread_mutex_lock(&lock);
    while (!line.stopping) {
        draw();
        int64_t next_ns = clock_now_ns() + TICK_NS;
        pthread_cond_timedwait(&stopped, &lock,
                               &(struct timespec){next_ns / 1000000000, next_ns % 1000000000});
    }
    put("");
    pthread_mutex_unlock(&lock);
    return NULL;
}

static bool make_board(void)
{
    if (progress_board)
        return true;
    void *board =
        mmap(NULL, sizeof *progress_board, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    progress_board = board == MAP_FAILED ? NULL : board;
    return progress_board && atexit(progress_line_stop) == 0;
}

void progress_line_start(const char *verb, int64_t delay_us)
{
    progress_line_stop();
    if (!isatty(STDERR_FILENO) || text_equal(getenv("TERM"), "dumb") || !make_board())
        return;
    line.verb = verb;
    line.started_us = clock_steady_us();
    line.delay_us = delay_us;
    line.stopping = false;
    *line.stage = '\0';
    sigset_t all, own;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &own);
    // A thread that is still starting may hold the lock of an allocator that is not ready for a fork.
    static sem_t running;
    sem_init(&running, 0, 0);
    line.owner = pthread_create(&line.thread, NULL, tick, &running) == 0 ? getpid() : 0;
    if (line.owner)
        sem_wait(&running);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
}

void progress_line_stop(void)
{
    if (!is_ours())
        return;
    pthread_mutex_lock(&lock);
    line.stopping = true;
    pthread_cond_signal(&stopped);
    pthread_mutex_unlock(&lock);
    pthread_join(line.thread, NULL);
    line.owner = 0;
}

void progress_line_yield_to(const char *path)
{
    struct stat status;
    if ((path ? stat(path, &status) : fstat(STDOUT_FILENO, &status)) == 0 && !S_ISREG(status.st_mode))
        progress_line_stop();
}

void progress_line_stage(const char *stage, size_t done, size_t count)
{
    if (!is_ours())
        return;
    pthread_mutex_lock(&lock);
    snprintf(line.stage, sizeof line.stage, "%s", stage ? stage : "");
    line.done = done;
    line.count = count;
    draw();
    pthread_mutex_unlock(&lock);
}

void progress_line_hide(void)
{
    if (!is_ours())
        return;
    pthread_mutex_lock(&lock);
    put("");
}

void progress_line_show(void)
{
    if (is_ours())
        pthread_mutex_unlock(&lock);
}
