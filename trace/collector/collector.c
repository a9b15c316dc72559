#include "trace/collector/collector.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"
#include "trace/collector/log.h"
#include "trace/collector/translate.h"

#define COMMIT_INTERVAL_US 1000000

// One process image's spool.
struct source {
    char *folder;
    const struct spool_header *header;
    struct log logs[LOG_COUNT];
    struct translator translator;
    bool ended; // the process is gone and all its events have been read
};

struct collector {
    char *trace_path, *spool_path;
    char **environment;
    DIR *spool; // locked for as long as we run
    struct writer *writer;
    struct symbols *symbols;
    struct source *sources;
    struct {
        char *key;
        char value;
    } * adopted;
    int64_t committed_us;
    bool uncommitted, finished;
};

// A spool that nobody has locked was left by a killed recording. It goes aside with its trace.
static bool clear_way(const struct collector *collector, struct error *error)
{
    int folder = open(collector->spool_path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return true;
    bool in_use = flock(folder, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(folder);
    if (in_use)
        return FAIL(error, "another gpumem is recording to %s: choose another name with -o",
                    collector->trace_path);
    char *old = heap_format("%s.old.spool", collector->trace_path);
    folder_remove(old);
    bool moved = rename(collector->spool_path, old) == 0 ||
                 FAIL_ERRNO(error, "cannot keep %s as %s", collector->spool_path, old);
    free(old);
    return moved;
}

static bool make_spool(struct collector *collector, struct error *error)
{
    if (!clear_way(collector, error))
        return false;
    collector->spool = mkdir(collector->spool_path, 0700) == 0 ? opendir(collector->spool_path) : NULL;
    if (!collector->spool)
        return FAIL_ERRNO(error, "cannot write beside %s", collector->trace_path);
    // Some network file systems have no locks.
    (void)flock(dirfd(collector->spool), LOCK_EX | LOCK_NB);
    return true;
}

static bool make_trace(struct collector *collector, const char *command, struct error *error)
{
    if (!writer_create(collector->trace_path, &collector->writer, error))
        return false;
    struct catalog *catalog = writer_catalog(collector->writer);
    catalog->run.source = SOURCE_RECORDING;
    catalog->run.command = catalog_text(catalog, command);
    catalog->run.started_us = clock_now_us();
    return writer_commit(collector->writer, error);
}

bool collector_start(const char *trace_path, const char *command, struct recording_modes modes,
                     struct collector **started, struct error *error)
{
    char *absolute;
    if (!file_absolute(trace_path, &absolute, error))
        return false;
    struct collector *collector = HEAP_NEW(struct collector);
    collector->trace_path = absolute;
    collector->spool_path = heap_format("%s.spool", absolute);
    collector->symbols = symbols_create();
    sh_new_arena(collector->adopted);
    if (environment_for(collector->spool_path, modes, &collector->environment, error) &&
        make_spool(collector, error) && make_trace(collector, command, error)) {
        *started = collector;
        return true;
    }
    collector_close(collector);
    return false;
}

char *const *collector_environment(const struct collector *collector)
{
    return collector->environment;
}

bool collector_publish(struct collector *collector, struct error *error)
{
    return writer_publish(collector->writer, error);
}

static int open_header(const char *folder)
{
    char *path = heap_format("%s/" SPOOL_HEADER_FILE, folder);
    int file = open(path, O_RDWR | O_CLOEXEC);
    free(path);
    return file;
}

// Null until the process has written it.
static const struct spool_header *map_header(const char *folder)
{
    int file = open_header(folder);
    if (file < 0)
        return NULL;
    struct stat status;
    struct spool_header *header = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_size >= (off_t)sizeof *header)
        header = mmap(NULL, sizeof *header, PROT_READ, MAP_SHARED, file, 0);
    close(file);
    if (header != MAP_FAILED && header->magic == SPOOL_MAGIC)
        return header;
    if (header != MAP_FAILED)
        munmap(header, sizeof *header);
    return NULL;
}

static row_id add_process(struct catalog *catalog, const struct spool_header *header)
{
    char *host = heap_format("%.*s", (int)sizeof header->host, header->host);
    char *command = heap_format("%.*s", (int)sizeof header->command, header->command);
    arrput(catalog->processes, ((struct process){.pid = header->pid,
                                                 .parent_pid = header->parent_pid,
                                                 .rank = header->rank,
                                                 .host = catalog_text(catalog, host),
                                                 .command = catalog_text(catalog, command)}));
    free(host);
    free(command);
    return (row_id)arrlen(catalog->processes) - 1;
}

static void adopt_new(struct collector *collector)
{
    rewinddir(collector->spool);
    for (const struct dirent *entry; (entry = readdir(collector->spool));) {
        if (*entry->d_name == '.' || shgeti(collector->adopted, entry->d_name) >= 0)
            continue;
        struct source source = {.folder = heap_format("%s/%s", collector->spool_path, entry->d_name)};
        source.header = map_header(source.folder);
        if (!source.header) {
            free(source.folder);
            continue;
        }
        for (int log = 0; log < LOG_COUNT; log++)
            source.logs[log] = (struct log){.folder = source.folder, .which = log};
        source.translator.names = (struct names){.writer = collector->writer, .symbols = collector->symbols};
        source.translator.process = add_process(writer_catalog(collector->writer), source.header);
        arrput(collector->sources, source);
        shput(collector->adopted, entry->d_name, 0);
        collector->uncommitted = true;
    }
}

// In a container with no init, an orphan that has exited is never reaped.
static bool is_zombie(pid_t pid)
{
    char text[512];
    snprintf(text, sizeof text, "/proc/%d/stat", (int)pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return false;
    bool zombie = fgets(text, sizeof text, file) && text_starts(strrchr(text, ')'), ") Z");
    fclose(file);
    return zombie;
}

// The lock misleads on some file systems and the pid across pid namespaces, so both must agree.
static bool has_gone(const struct source *source)
{
    int file = open_header(source->folder);
    bool locked = file >= 0 && flock(file, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    if (file >= 0)
        close(file);
    pid_t pid = source->header->pid;
    return !locked && (pid <= 0 || (kill(pid, 0) != 0 && errno == ESRCH) || is_zombie(pid));
}

static void drop_source(struct source *source)
{
    translator_free(&source->translator);
    munmap((void *)source->header, sizeof *source->header);
    free(source->folder);
}

static bool commit(struct collector *collector, struct error *error)
{
    if (!writer_commit(collector->writer, error))
        return false;
    collector->committed_us = clock_now_us();
    collector->uncommitted = false;
    for (ptrdiff_t i = arrlen(collector->sources) - 1; i >= 0; i--) {
        struct source *source = &collector->sources[i];
        log_trim(&source->logs[LOG_EVENTS]);
        if (source->ended) {
            folder_remove(source->folder);
            drop_source(source);
            arrdel(collector->sources, i);
        }
    }
    return true;
}

// Reads at most a chunk of events, and none past `end`.
static bool read_source(struct collector *collector, struct source *source, uint64_t end, struct error *error)
{
    struct log *names = &source->logs[LOG_NAMES], *events = &source->logs[LOG_EVENTS];
    struct process *process = &writer_catalog(collector->writer)->processes[source->translator.process];
    process->lost_events = source->header->lost_events;
    collector->uncommitted |= events->position < end;
    // Read after `end`, so it covers every name that those events use.
    for (uint64_t names_end = source->header->end[LOG_NAMES]; names->position < names_end;)
        if (!log_read(names, names_end, names_define, &source->translator.names, error))
            return false;
    return log_read(events, end, translate_event, &source->translator, error);
}

bool collector_poll(struct collector *collector, bool *idle, struct error *error)
{
    adopt_new(collector);
    *idle = true;
    FOR_EACH (source, collector->sources) {
        bool gone = has_gone(source);
        uint64_t end = source->header->end[LOG_EVENTS];
        if (!read_source(collector, source, end, error))
            return false;
        bool drained = source->logs[LOG_EVENTS].position >= end;
        source->ended = gone && drained;
        *idle &= drained;
    }
    bool due = collector->uncommitted && clock_now_us() - collector->committed_us >= COMMIT_INTERVAL_US;
    return !(due || writer_full(collector->writer)) || commit(collector, error);
}

bool collector_has_running(const struct collector *collector)
{
    FOR_EACH (source, collector->sources)
        if (!source->ended)
            return true;
    return false;
}

bool collector_finish(struct collector *collector, int exit_status, struct error *error)
{
    adopt_new(collector);
    FOR_EACH (source, collector->sources) {
        if (!has_gone(source))
            writer_note(collector->writer, source->translator.process, true,
                        "process %d outlived the command, and its later events are not recorded",
                        source->header->pid);
        uint64_t end = source->header->end[LOG_EVENTS];
        do {
            if (!read_source(collector, source, end, error) ||
                (writer_full(collector->writer) && !writer_commit(collector->writer, error)))
                return false;
        } while (source->logs[LOG_EVENTS].position < end);
    }
    struct run *run = &writer_catalog(collector->writer)->run;
    run->exit_status = exit_status;
    run->finished = true;
    collector->finished = commit(collector, error);
    return collector->finished;
}

const struct catalog *collector_catalog(struct collector *collector)
{
    return writer_catalog(collector->writer);
}

void collector_close(struct collector *collector)
{
    if (collector->spool) {
        if (collector->finished)
            folder_remove(collector->spool_path);
        else
            rmdir(collector->spool_path);
        closedir(collector->spool);
    }
    if (collector->writer)
        writer_close(collector->writer);
    FOR_EACH (source, collector->sources)
        drop_source(source);
    FOR_EACH (setting, collector->environment)
        free(*setting);
    arrfree(collector->sources);
    arrfree(collector->environment);
    shfree(collector->adopted);
    symbols_free(collector->symbols);
    free(collector->trace_path);
    free(collector->spool_path);
    free(collector);
}
