#include "lib/cleanup_files.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "lib/array.h"

// Static, since adding a file must work where the heap has run out.
static struct piece {
    _Atomic pid_t owner; // 0 where the slot is free; a forked child must leave its parent's files alone
    char path[PATH_MAX];
} pieces[32];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void cleanup_files_remove(void)
{
    for (size_t i = COUNT_OF(pieces); i--;)
        if (pieces[i].owner == getpid() && unlink(pieces[i].path) != 0)
            rmdir(pieces[i].path);
}

static void sweep_and_die(int number)
{
    cleanup_files_remove();
    raise(number);
}

// A signal that is ignored or handled already stays so.
static void catch_endings(void)
{
    static const int endings[] = {SIGHUP, SIGINT, SIGQUIT, SIGPIPE, SIGTERM, SIGXCPU, SIGXFSZ};
    struct sigaction before, ours = {.sa_handler = sweep_and_die, .sa_flags = SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler == SIG_DFL)
            sigaction(endings[i], &ours, NULL);
}

void cleanup_files_add(const char *path)
{
    pthread_mutex_lock(&lock);
    catch_endings();
    struct piece *piece = pieces;
    while (piece < pieces + COUNT_OF(pieces) && piece->owner)
        piece++;
    if (piece < pieces + COUNT_OF(pieces)) {
        snprintf(piece->path, sizeof piece->path, "%s", path);
        piece->owner = getpid();
    }
    pthread_mutex_unlock(&lock);
}

void cleanup_files_forget(const char *path)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < COUNT_OF(pieces); i++)
        if (pieces[i].owner && !strcmp(pieces[i].path, path))
            pieces[i].owner = 0;
    pthread_mutex_unlock(&lock);
}
