#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cmd/doctor/checks.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"

// Its output goes to a file, since a pipe would stay open in any daemon that it starts.
static bool spawn_and_wait(char *const *command, FILE *output, int *status, struct error *error)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, fileno(output), STDERR_FILENO);
    pid_t child;
    int refusal = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    errno = refusal;
    return (!refusal && waitpid(child, status, 0) == child) || FAIL_ERRNO(error, "cannot run %s", command[0]);
}

// The last line that is not gpumem's own.
static bool fail_as(int status, const char *output, struct error *error)
{
    if (WIFSIGNALED(status))
        return FAIL_MACHINE(error, "it %s",
                            WTERMSIG(status) == SIGALRM ? "took too long" : "was ended by a signal");
    const char *last = output;
    for (const char *line = output; *line; line += *line == '\n') {
        if (*line != '\n' && !text_starts(line, "gpumem: "))
            last = line;
        line = strchrnul(line, '\n');
    }
    if (!*last)
        return FAIL_MACHINE(error, "it exited with status %d", WEXITSTATUS(status));
    return FAIL_MACHINE(error, "%.*s", (int)strcspn(last, "\n"), last);
}

bool trial_run(char *const *command, char **output, struct error *error)
{
    *output = NULL;
    FILE *file = tmpfile();
    if (!file)
        return FAIL_MACHINE(error, "cannot make a temporary file: %s", strerror(errno));
    int status;
    bool ran = spawn_and_wait(command, file, &status, error);
    size_t size = 0;
    if (fseek(file, 0, SEEK_SET) != 0 || getdelim(output, &size, '\0', file) < 0) {
        free(*output);
        *output = heap_copy("");
    }
    fclose(file);
    return ran && (status == 0 || fail_as(status, *output, error));
}

bool trial_record(char *const *command, struct trace **trace, struct error *error)
{
    const char *temporary = getenv("TMPDIR");
    char *folder = heap_format("%s/gpumem-doctor-XXXXXX", temporary && *temporary ? temporary : "/tmp");
    if (!mkdtemp(folder)) {
        error_set_errno(error, "cannot make %s", folder);
        free(folder);
        return false;
    }
    char *path = heap_format("%s/trace.db", folder), *output, **words = NULL;
    char *const record[] = {"/proc/self/exe", "record", "-o", path, "--"};
    memcpy(arraddnptr(words, COUNT_OF(record)), record, sizeof record);
    do
        arrput(words, *command);
    while (*command++);
    bool recorded = trial_run(words, &output, error) && trace_open_copy(path, "its trace", trace, error);
    folder_remove(folder);
    arrfree(words);
    free(output);
    free(path);
    free(folder);
    return recorded;
}

const char *trial_gap(const struct trace *trace)
{
    FOR_EACH (note, trace_catalog(trace)->notes)
        if (note->gap)
            return note->text;
    return NULL;
}

const struct pool *trial_pool(const struct trace *trace, const char *name)
{
    FOR_EACH (pool, trace_catalog(trace)->pools)
        if (text_equal(pool->name, name))
            return pool;
    return NULL;
}
