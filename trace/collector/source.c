#include "trace/collector/source.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "lib/size.h"
#include "trace/collector/spool_lock.h"

// All of a translator's state but its names, which are read again.
static void keep_translator(struct resume_state *resume, struct translator *translator)
{
    SERIALIZE(resume, translator->process);
    for (size_t i = 0; i < COUNT_OF(translator->settings); i++)
        serialize_text(resume, &translator->settings[i]);
    SERIALIZE_MAP(resume, translator->segments);
    SERIALIZE_MAP(resume, translator->ties);
    SERIALIZE_MAP(resume, translator->physical);
    SERIALIZE_MAP(resume, translator->async_pools);
    if (resume->version >= 2)
        labeller_keep(&translator->labeller, resume);
}

static char *header_path(const struct source *source)
{
    return heap_format("%s/" SPOOL_HEADER_FILE, source->folder);
}

static struct spool_header *map_header(const struct source *source, bool writing)
{
    char *path = header_path(source);
    int file = open(path, (writing ? O_RDWR : O_RDONLY) | O_CLOEXEC | O_NONBLOCK);
    free(path);
    if (file < 0)
        return NULL;
    struct stat status;
    struct spool_header *header = MAP_FAILED;
    if (fstat(file, &status) == 0 && status.st_size >= (off_t)sizeof *header)
        header = mmap(NULL, sizeof *header, PROT_READ | (writing ? PROT_WRITE : 0), MAP_SHARED, file, 0);
    close(file);
    if (header != MAP_FAILED && (header->magic == SPOOL_MAGIC || header->magic == SPOOL_UNLABELLED_MAGIC))
        return header;
    if (header != MAP_FAILED)
        munmap(header, sizeof *header);
    return NULL;
}

static bool open_folder(struct source *source, const struct collection *collection, const char *name)
{
    source->folder = heap_format("%s/%s", collection->spool_path, name);
    source->header = map_header(source, !collection->resumed);
    source->unlabelled = source->header && source->header->magic == SPOOL_UNLABELLED_MAGIC;
    // That release saved its frames without `installed_in`, and they must match when they are read again.
    source->translator.names = (struct names){.writer = collection->writer,
                                              .symbols = collection->symbols,
                                              .installed = source->unlabelled ? NULL : collection->installed};
    source->translator.lines = collection->lines;
    source->translator.rescues = collection->rescues;
    for (int log = 0; source->header && log < LOG_COUNT; log++) {
        source->logs[log].folder = source->folder;
        source->logs[log].which = log;
        source->logs[log].files = source->header->files[log];
    }
    return source->header;
}

bool source_adopt(struct source *source, const struct collection *collection, const char *name)
{
    *source = (struct source){0};
    if (!open_folder(source, collection, name)) {
        source_free(source);
        return false;
    }
    struct catalog *catalog = writer_catalog(collection->writer);
    const struct spool_header *header = source->header;
    char *host = heap_format("%.*s", (int)sizeof header->process.host, header->process.host);
    char *command = heap_format("%.*s", (int)sizeof header->command, header->command);
    source->name = catalog_text(catalog, name);
    source->translator.process = (row_id)arrlen(catalog->processes);
    arrput(catalog->processes, ((struct process){.pid = header->process.pid,
                                                 .parent_pid = header->parent_pid,
                                                 .rank = header->rank,
                                                 .host = catalog_text(catalog, host),
                                                 .command = catalog_text(catalog, command)}));
    free(host);
    free(command);
    return true;
}

static struct process *process_of(const struct source *source)
{
    return &writer_catalog(source->translator.names.writer)->processes[source->translator.process];
}

static void note_damage(struct source *source, const char *cause)
{
    source->damaged = true;
    writer_note(source->translator.names.writer, source->translator.process, true,
                "the later events of process %d are lost: %s", process_of(source)->pid, cause);
}

void source_keep(struct source *source, const struct collection *collection, struct resume_state *resume)
{
    serialize_text(resume, &source->name);
    SERIALIZE(resume, source->logs[LOG_EVENTS].position);
    SERIALIZE(resume, source->damaged);
    SERIALIZE(resume, source->trouble_noted);
    SERIALIZE(resume, source->ended);
    keep_translator(resume, &source->translator);
    if (!resume->loading)
        return;
    row_id process = source->translator.process;
    resume->damaged |= !source->name || process < 1 || process >= arrlen(resume->catalog->processes) ||
                       source->logs[LOG_EVENTS].position % SPOOL_ALIGNMENT;
    if (!resume->damaged && !source->ended && !open_folder(source, collection, source->name)) {
        note_damage(source, "its folder in the spool cannot be read");
        source->ended = true;
    }
}

uint64_t source_end(const struct source *source)
{
    return source->ended ? source->logs[LOG_EVENTS].position : source->header->end[LOG_EVENTS];
}

const char *source_trouble_text(int trouble)
{
    return trouble == EREMOTE     ? "it is on another host, and needs a `gpumem record` of its own there"
           : trouble == EOVERFLOW ? "the spool is full, as nothing was collecting from it"
                                  : strerror(trouble);
}

static void follow_losses(struct source *source)
{
    struct process *process = process_of(source);
    uint64_t lost = source->header->lost_events;
    process->lost_events = MIN(lost, SIZE_LARGEST);
    if (source->header->trouble && !source->trouble_noted) {
        source->trouble_noted = true;
        writer_note(source->translator.names.writer, source->translator.process, true,
                    "process %d runs on unrecorded: cannot write to the spool: %s", process->pid,
                    source_trouble_text(source->header->trouble));
    }
}

static bool read_logs(struct source *source, uint64_t end, struct error *error)
{
    struct log *names = &source->logs[LOG_NAMES], *events = &source->logs[LOG_EVENTS];
    // Read after `end`, so it covers every name that those events use.
    uint64_t names_end = source->header->end[LOG_NAMES];
    if (names_end % SPOOL_ALIGNMENT || end % SPOOL_ALIGNMENT)
        return FAIL(error, "its header in the spool is damaged");
    while (names->position < names_end)
        if (!log_read(names, names_end, names_define, &source->translator.names, error))
            return false;
    return log_read(events, end, source->unlabelled ? translate_unlabelled_event : translate_event,
                    &source->translator, error);
}

bool source_read(struct source *source, uint64_t end, struct error *error)
{
    if (source->ended)
        return true;
    follow_losses(source);
    struct log *events = &source->logs[LOG_EVENTS];
    if (!source->damaged && events->position < end && !read_logs(source, end, error)) {
        if (error->fault == FAULT_MACHINE)
            return false;
        note_damage(source, error->message);
    }
    if (source->damaged)
        events->position = end;
    return true;
}

// The lock misleads on some file systems and the pid across pid namespaces, so both must agree.
bool source_has_gone(const struct source *source, const struct collection *collection)
{
    if (source->ended)
        return true;
    if (process_identity_runs(&source->header->process, &collection->own))
        return false;
    char *path = header_path(source);
    bool locked = spool_lock_is_held(path);
    free(path);
    return !locked;
}

void source_free(struct source *source)
{
    translator_free(&source->translator);
    if (source->header)
        munmap(source->header, sizeof *source->header);
    free(source->folder);
}
