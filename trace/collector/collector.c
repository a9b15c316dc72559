#include "trace/collector/collector.h"

#include <dirent.h>

#include "lib/clock.h"
#include "lib/files.h"
#include "lib/text.h"
#include "trace/collector/older_trace.h"
#include "trace/collector/readers.h"
#include "trace/collector/source.h"
#include "trace/collector/spool_lock.h"
#include "trace/trim/trim.h"

enum {
    COMMIT_INTERVAL_US = 500000,
    // Looking for processes that have come or gone is slow on a network file system.
    SURVEY_INTERVAL_US = 200000,
};

struct collector {
    char *trace_path, *spool_path;
    char **environment;
    int owner; // its file, locked for as long as we run; -1 once resumed
    int readers;
    struct collection collection;
    struct rescue_lines rescues;
    struct blamed_lines lines;
    struct source *sources;
    struct trim_budget budget;
    int64_t committed_us, surveyed_us;
    int32_t trouble; // of a process that has no source
    bool uncommitted, stuck, spool_needed;
};

static struct collector *create(char *spool_path)
{
    struct collector *collector = HEAP_NEW(struct collector);
    collector->spool_path = spool_path;
    collector->owner = collector->readers = -1;
    collector->collection = (struct collection){.spool_path = spool_path,
                                                .symbols = symbols_create(),
                                                .installed = HEAP_NEW(struct installed_files),
                                                .lines = &collector->lines,
                                                .rescues = &collector->rescues,
                                                .own = process_identity_own()};
    return collector;
}

static void keep_progress(void *context, struct writer *writer, struct resume_state *resume)
{
    struct collector *collector = context;
    SERIALIZE(resume, collector->trouble);
    SERIALIZE(resume, collector->budget);
    size_t count = serialize_count(resume, arrlenu(collector->sources), 1);
    for (size_t i = 0; i < count && !resume->damaged; i++) {
        if (resume->loading)
            arrput(collector->sources, (struct source){0});
        source_keep(&collector->sources[i], &collector->collection, resume);
    }
}

// Only what is committed may leave the spool.
static void release_spool(struct collector *collector)
{
    for (ptrdiff_t i = arrlen(collector->sources) - 1; i >= 0; i--) {
        struct source *source = &collector->sources[i];
        source->header->committed = source->logs[LOG_EVENTS].position;
        if (source->ended) {
            // What cannot be removed must not be adopted again.
            source->header->magic = 0;
            folder_remove(source->folder);
            source_free(source);
            arrdel(collector->sources, i);
        }
    }
}

static bool trim(struct collector *collector, struct error *error)
{
    bool being_read = !readers_shut_out(collector->readers);
    bool ok = trim_to_fit(collector->collection.writer, &collector->budget, being_read, error);
    readers_let_in(collector->readers);
    return ok;
}

static bool commit(struct collector *collector, struct error *error)
{
    blamed_lines_store(&collector->lines, writer_catalog(collector->collection.writer));
    collector->stuck = !writer_commit_progress(collector->collection.writer, keep_progress, collector, error);
    if (collector->stuck)
        return false;
    collector->committed_us = clock_now_us();
    collector->uncommitted = false;
    if (!collector->collection.resumed)
        release_spool(collector);
    // Before its first event the trace may still be a draft.
    const struct run *run = &collector_catalog(collector)->run;
    return !run->last_event || run->finished || trim(collector, error);
}

static bool make_trace(struct collector *collector, const char *command, struct error *error)
{
    char *path = heap_format("%s/" SPOOL_FIRST_TRACE, collector->spool_path);
    bool created = writer_create(path, &collector->collection.writer, error);
    free(path);
    if (!created)
        return false;
    struct catalog *catalog = writer_catalog(collector->collection.writer);
    catalog->run.source = SOURCE_RECORDING;
    catalog->run.command = catalog_text(catalog, command);
    catalog->run.started_us = clock_now_us();
    return commit(collector, error) && writer_publish(collector->collection.writer, error) &&
           spool_lock_sign(collector->owner, catalog->run.started_us, error);
}

bool collector_start(const char *trace_path, const char *command, struct recording_modes modes,
                     uint64_t most_bytes, struct collector **started, struct error *error)
{
    char *absolute;
    if (!file_replaceable(trace_path, error) || !file_absolute(trace_path, &absolute, error))
        return false;
    struct collector *collector = create(heap_format("%s" SPOOL_SUFFIX, absolute));
    collector->trace_path = absolute;
    collector->budget.most_bytes = most_bytes;
    if (spool_lock_claim(absolute, collector->spool_path, &collector->owner, error) &&
        environment_for(collector->spool_path, modes, &collector->environment, error) &&
        (make_trace(collector, command, error) || FAIL_WITHIN(error, "cannot write %s", trace_path))) {
        collector->readers = readers_open(collector->spool_path);
        *started = collector;
        return true;
    }
    collector_close(collector);
    return false;
}

static void note_trouble(struct collector *collector, int32_t trouble)
{
    if (!trouble || collector->trouble)
        return;
    collector->trouble = trouble;
    collector->uncommitted = true;
    writer_note(collector->collection.writer, 0, true,
                "a process runs unrecorded: cannot write to the spool: %s", source_trouble_text(trouble));
}

bool collector_resume(const char *copy_path, const char *spool_path, const struct spool_owner *owner,
                      struct collector **resumed, struct error *error)
{
    struct collector *collector = create(heap_copy(spool_path));
    collector->collection.resumed = true;
    if (!writer_resume(copy_path, keep_progress, collector, &collector->collection.writer, error)) {
        collector_close(collector);
        return false;
    }
    symbols_learn(collector->collection.symbols, collector_catalog(collector));
    note_trouble(collector, owner->trouble);
    *resumed = collector;
    return true;
}

char *const *collector_environment(const struct collector *collector)
{
    return collector->environment;
}

bool collector_publish(struct collector *collector, struct error *error)
{
    collector->spool_needed = true;
    older_trace_drop_if_empty(collector->trace_path);
    if (access(collector->trace_path, F_OK) == 0) {
        char *old = heap_format("%s" FILE_OLD SPOOL_SUFFIX, collector->trace_path);
        folder_remove(old);
        free(old);
    }
    return writer_move(collector->collection.writer, collector->trace_path, error);
}

static bool is_adopted(const struct collector *collector, const char *name)
{
    FOR_EACH (source, collector->sources)
        if (text_equal(source->name, name))
            return true;
    return false;
}

static bool adopt_new(struct collector *collector, struct error *error)
{
    DIR *spool = opendir(collector->spool_path);
    if (!spool)
        return FAIL_ERRNO(error, "cannot read %s", collector->spool_path);
    struct source source;
    for (const struct dirent *entry; (entry = readdir(spool));) {
        if (*entry->d_name >= '0' && *entry->d_name <= '9' && !is_adopted(collector, entry->d_name) &&
            source_adopt(&source, &collector->collection, entry->d_name)) {
            arrput(collector->sources, source);
            collector->uncommitted = true;
        }
    }
    closedir(spool);
    return true;
}

static bool survey(struct collector *collector, struct error *error)
{
    collector->surveyed_us = clock_now_us();
    if (!collector->collection.resumed)
        note_trouble(
            collector,
            spool_lock_beat(collector->owner, collector_catalog(collector)->run.exit_status).trouble);
    return adopt_new(collector, error);
}

static bool is_due(int64_t since_us, int64_t interval_us)
{
    return llabs(clock_now_us() - since_us) >= interval_us;
}

// Reads at most a chunk.
static bool take(struct collector *collector, struct source *source, uint64_t end, struct error *error)
{
    collector->uncommitted |= source->logs[LOG_EVENTS].position < end;
    return source_read(source, end, error);
}

bool collector_poll(struct collector *collector, bool *idle, struct error *error)
{
    bool surveying = is_due(collector->surveyed_us, SURVEY_INTERVAL_US), awaited = false;
    *idle = true;
    if ((surveying && !survey(collector, error)) || (collector->stuck && !commit(collector, error)))
        return false;
    FOR_EACH (source, collector->sources) {
        bool gone = surveying && source_has_gone(source, &collector->collection);
        uint64_t end = source_end(source);
        if (!take(collector, source, end, error))
            return false;
        bool drained = source->logs[LOG_EVENTS].position >= end;
        source->ended |= gone && drained;
        collector->uncommitted |= source->ended;
        awaited |= drained && source->header->waiting;
        *idle &= drained;
    }
    bool due = collector->uncommitted && (awaited || is_due(collector->committed_us, COMMIT_INTERVAL_US));
    if ((due || writer_full(collector->collection.writer)) && !commit(collector, error))
        return false;
    // Not after a failure: a program must never wait for a collector that gets nowhere.
    FOR_EACH (source, collector->sources)
        source->header->heeded_us = clock_now_us();
    return true;
}

bool collector_has_running(struct collector *collector)
{
    struct error error;
    if (!adopt_new(collector, &error))
        return false;
    FOR_EACH (source, collector->sources)
        if (!source_has_gone(source, &collector->collection))
            return true;
    return false;
}

void collector_note_unseen_children(struct collector *collector)
{
    writer_note(
        collector->collection.writer, 0, true,
        "the command has ended, but its children are still running, and are not recorded. Make it wait for "
        "them, as in: sh -c 'job & wait'");
}

// Commits drop the sources that have ended, so those go first.
bool collector_drain(struct collector *collector, struct error *error)
{
    if (!survey(collector, error) || !commit(collector, error))
        return false;
    FOR_EACH (source, collector->sources) {
        uint64_t end = source_end(source);
        do {
            if (!take(collector, source, end, error) ||
                (writer_full(collector->collection.writer) && !commit(collector, error)))
                return false;
        } while (source->logs[LOG_EVENTS].position < end);
    }
    return commit(collector, error);
}

bool collector_finish(struct collector *collector, int exit_status, struct error *error)
{
    struct writer *writer = collector->collection.writer;
    struct run *run = &writer_catalog(writer)->run;
    run->exit_status = exit_status;
    if (!survey(collector, error))
        return false;
    // Before the last reading: a process that ends during it would pass for whole.
    row_id *running = NULL;
    FOR_EACH (source, collector->sources)
        if (!source_has_gone(source, &collector->collection))
            arrput(running, source->translator.process);
    bool ok = collector_drain(collector, error);
    FOR_EACH (process, running)
        writer_note(writer, *process, true,
                    "process %d outlived the command, and its later events are not recorded",
                    writer_catalog(writer)->processes[*process].pid);
    arrfree(running);
    if (exit_status < 0)
        writer_note(writer, 0, false, "`gpumem record` was killed, so how the command ended is not known");
    run->finished = true;
    ok = ok && commit(collector, error);
    collector->spool_needed = !ok;
    return ok;
}

char *collector_next_rescue(struct collector *collector)
{
    return rescue_lines_next(&collector->rescues);
}

const struct catalog *collector_catalog(struct collector *collector)
{
    return writer_catalog(collector->collection.writer);
}

struct pulse *collector_pulse(struct collector *collector)
{
    return writer_pulse(collector->collection.writer);
}

void collector_close(struct collector *collector)
{
    FOR_EACH (source, collector->sources) {
        if (!collector->collection.resumed)
            source->header->heeded_us = 0;
        source_free(source);
    }
    if (collector->collection.writer)
        writer_close(collector->collection.writer);
    if (collector->readers >= 0)
        close(collector->readers);
    if (collector->owner >= 0) {
        // NFS cannot remove a folder while a file in it is open.
        close(collector->owner);
        if (!collector->spool_needed)
            folder_remove(collector->spool_path);
    }
    FOR_EACH (setting, collector->environment)
        free(*setting);
    arrfree(collector->sources);
    arrfree(collector->environment);
    blamed_lines_free(&collector->lines);
    rescue_lines_free(&collector->rescues);
    symbols_free(collector->collection.symbols);
    installed_files_free(collector->collection.installed);
    free(collector->collection.installed);
    free(collector->trace_path);
    free(collector->spool_path);
    free(collector);
}
