#include "trace/recorder/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/array.h"
#include "lib/clock.h"
#include "lib/size.h"
#include "trace/recorder/library_calls.h"

enum {
    KNOWN_SLOTS = 1 << 18
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char root[PATH_MAX - 64];
static struct {
    char folder[PATH_MAX - 32];
    struct spool_header *header;
    uint8_t *chunks[LOG_COUNT];
    bool broken;
} spool;
static _Atomic spool_id known[KNOWN_SLOTS];
static _Thread_local int32_t own_thread;

static void *map_new_file(const char *name, size_t size)
{
    // Passing the limit on file sizes would raise SIGXFSZ in the program.
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < size) {
        errno = EFBIG;
        return NULL;
    }
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", spool.folder, name);
    int file = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return NULL;
    // Taking the space first turns a full disk into an error here, and not a SIGBUS later.
    int status;
    while ((status = posix_fallocate(file, 0, (off_t)size)) == EINTR)
        ;
    void *memory = status ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    status = status ? status : errno;
    (void)flock(file, LOCK_SH | LOCK_NB);
    close(file);
    errno = status;
    return memory == MAP_FAILED ? NULL : memory;
}

static int rank_of_process(void)
{
    static const char *const variables[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK",
                                            "SLURM_PROCID"};
    for (size_t i = 0; i < COUNT_OF(variables); i++) {
        const char *value = getenv(variables[i]);
        if (value && *value >= '0' && *value <= '9')
            return (int)MIN(strtol(value, NULL, 10), INT_MAX);
    }
    return -1;
}

static void read_command(char *command, size_t size)
{
    int file = open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return;
    ssize_t length = read(file, command, size - 1);
    close(file);
    for (ssize_t i = 0; i < length - 1; i++)
        if (!command[i])
            command[i] = ' ';
}

static bool open_spool(void)
{
    snprintf(spool.folder, sizeof spool.folder, "%s/%d-XXXXXX", root, (int)getpid());
    struct spool_header *header =
        mkdtemp(spool.folder) ? map_new_file(SPOOL_HEADER_FILE, sizeof *header) : NULL;
    if (!header)
        return false;
    header->pid = getpid();
    header->parent_pid = getppid();
    header->rank = rank_of_process();
    (void)gethostname(header->host, sizeof header->host - 1);
    read_command(header->command, sizeof header->command);
    header->magic = SPOOL_MAGIC;
    spool.header = header;
    return true;
}

static void give_up(void)
{
    spool.broken = true;
    dprintf(STDERR_FILENO, "gpumem: warning: process %d runs on unrecorded: cannot write to %s: %s\n",
            (int)getpid(), root, strerror(errno));
}

static bool next_chunk(enum spool_log log, uint64_t index)
{
    char name[32];
    snprintf(name, sizeof name, "%s.%u", spool_log_name(log), (unsigned)index);
    if (spool.chunks[log])
        munmap(spool.chunks[log], SPOOL_CHUNK_SIZE);
    spool.chunks[log] = map_new_file(name, SPOOL_CHUNK_SIZE);
    return spool.chunks[log];
}

// Finds room for a record, and the log's end after it.
static uint8_t *make_room(enum spool_log log, size_t size, uint64_t *end)
{
    if (!spool.header && !open_spool())
        return NULL;
    uint64_t start = atomic_load_explicit(&spool.header->end[log], memory_order_relaxed);
    if (start % SPOOL_CHUNK_SIZE + size > SPOOL_CHUNK_SIZE)
        start = round_up(start, SPOOL_CHUNK_SIZE);
    if (start % SPOOL_CHUNK_SIZE == 0 && !next_chunk(log, start / SPOOL_CHUNK_SIZE))
        return NULL;
    *end = start + size;
    return spool.chunks[log] + start % SPOOL_CHUNK_SIZE;
}

struct part {
    const void *bytes;
    size_t size;
};

static struct part text_part(const char *text)
{
    return (struct part){text ? text : "", text ? strnlen(text, SPOOL_LONGEST_TEXT) : 0};
}

// A chunk starts as zeros, so the gap left after each part ends it as a string.
static void append(enum spool_log log, struct spool_record *record, size_t size, const struct part *parts,
                   size_t count)
{
    int saved_errno = errno;
    size_t total = size;
    for (size_t i = 0; i < count; i++)
        total += parts[i].size + 1;
    record->size = (uint32_t)round_up(total, SPOOL_ALIGNMENT);
    pthread_mutex_lock(&lock);
    uint64_t end;
    uint8_t *room = spool.broken ? NULL : make_room(log, record->size, &end);
    if (room) {
        memcpy(room, record, size);
        for (size_t i = 0; i < count; size += parts[i++].size + 1)
            memcpy(room + size, parts[i].bytes, parts[i].size);
        atomic_store_explicit(&spool.header->end[log], end, memory_order_release);
    } else {
        if (!spool.broken)
            give_up();
        if (spool.header && log == LOG_EVENTS)
            spool.header->lost_events++;
    }
    pthread_mutex_unlock(&lock);
    errno = saved_errno;
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

// The child gets a spool of its own with its first event, if it ever has one.
static void after_fork_in_child(void)
{
    for (int log = 0; log < LOG_COUNT; log++)
        if (spool.chunks[log])
            munmap(spool.chunks[log], SPOOL_CHUNK_SIZE);
    if (spool.header)
        munmap(spool.header, sizeof *spool.header);
    memset(&spool, 0, sizeof spool);
    memset((void *)known, 0, sizeof known);
    own_thread = 0;
    pthread_mutex_unlock(&lock);
}

bool spool_start(void)
{
    const char *path = getenv(SPOOL_VARIABLE);
    if (!path)
        return false;
    snprintf(root, sizeof root, "%s", path);
    return pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool spool_open(void)
{
    pthread_mutex_lock(&lock);
    if (!spool.header && !spool.broken && !open_spool())
        give_up();
    bool usable = !spool.broken;
    pthread_mutex_unlock(&lock);
    return usable;
}

int32_t spool_thread(void)
{
    if (!own_thread)
        own_thread = (int32_t)syscall(SYS_gettid);
    return own_thread;
}

void spool_event(struct spool_event *event, const char *call, const char *text)
{
    bool current = event->record.type != EVENT_WORK;
    if (current) {
        event->thread = spool_thread();
        event->time_us = clock_now_us();
    }
    struct part texts[] = {text_part(call), text_part(text),
                           text_part(current && event->kind != KIND_REQUEST ? library_running() : NULL)};
    append(LOG_EVENTS, &event->record, sizeof *event, texts, COUNT_OF(texts));
}

void spool_warn(bool gap, const char *format, ...)
{
    char text[SPOOL_LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    spool_event(&(struct spool_event){.record.type = SPOOL_NOTE, .device = SPOOL_NO_DEVICE, .status = gap},
                NULL, text);
}

bool spool_knows(spool_id id)
{
    return atomic_load_explicit(&known[id % KNOWN_SLOTS], memory_order_acquire) == id;
}

void spool_frame(spool_id id, bool native, uint64_t position, const char *file, const char *function)
{
    struct spool_frame frame = {.record.type = SPOOL_FRAME, .id = id, .position = position, .native = native};
    append(LOG_NAMES, &frame.record, sizeof frame, (struct part[]){text_part(file), text_part(function)}, 2);
    known[id % KNOWN_SLOTS] = id;
}

spool_id spool_name(const char *name)
{
    struct spool_frame named = {.record.type = SPOOL_NAME, .id = SPOOL_NAME};
    for (const char *at = name; *at; at++)
        named.id = spool_mix(named.id, (unsigned char)*at);
    if (!spool_knows(named.id))
        append(LOG_NAMES, &named.record, sizeof named, (struct part[]){text_part(name)}, 1);
    known[named.id % KNOWN_SLOTS] = named.id;
    return named.id;
}

void spool_stack(spool_id id, const spool_id *frames, size_t depth)
{
    struct spool_stack stack = {.record.type = SPOOL_STACK, .id = id};
    append(LOG_NAMES, &stack.record, sizeof stack, &(struct part){frames, depth * sizeof *frames}, 1);
    known[id % KNOWN_SLOTS] = id;
}
