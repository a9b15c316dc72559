#include "trace/recorder/spool.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "lib/array.h"
#include "lib/clock.h"
#include "lib/size.h"
#include "trace/recorder/chunks.h"
#include "trace/recorder/library_calls.h"

enum {
    CACHE_LINE = 64,
    KNOWN_SETS = 1 << 15,
    // With one id to a place, two busy stacks that met would be defined again without end.
    KNOWN_WAYS = CACHE_LINE / sizeof(spool_id),
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct spool_header *header;
static struct tail {
    uint8_t *room;
    size_t left; // in the chunk
    uint64_t end;
} tails[LOG_COUNT];
static _Alignas(CACHE_LINE) _Atomic spool_id known[KNOWN_SETS][KNOWN_WAYS];
static _Thread_local int32_t own_thread;

// The chunk is closed before the next is asked for, so that the collector can give it back.
static __attribute__((noinline)) bool turn_chunk(enum spool_log log)
{
    struct tail *tail = &tails[log];
    header = chunks_header();
    if (!header)
        return false;
    if (tail->left)
        memcpy(tail->room, &(struct spool_record){spool_stamp(tail->end)}, sizeof(struct spool_record));
    header->end[log] = tail->end += tail->left;
    tail->room = chunks_next(log, tail->end / SPOOL_CHUNK_SIZE);
    tail->left = tail->room ? SPOOL_CHUNK_SIZE : 0;
    if (!tail->room) {
        // An event is no use without its names.
        tails[LOG_EVENTS].left = 0;
        header->lost_events += log == LOG_EVENTS;
    }
    return tail->room;
}

struct part {
    const void *bytes;
    size_t size;
};

static struct part text_part(const char *text)
{
    return (struct part){text, text ? strnlen(text, SPOOL_LONGEST_TEXT) : 0};
}

// Each part is followed by a zero. Inlined, so that the copy of a record's fixed part is a few stores.
static inline __attribute__((always_inline)) void append(enum spool_log log,
                                                         const struct spool_record *record, size_t size,
                                                         const struct part *parts, size_t count)
{
    size_t total = size;
    for (size_t i = 0; i < count; i++)
        total += parts[i].size + 1;
    total = round_up(total, SPOOL_ALIGNMENT);
    struct tail *tail = &tails[log];
    pthread_mutex_lock(&lock);
    if (total <= tail->left || turn_chunk(log)) {
        uint8_t *room = tail->room;
        memset(room + total - SPOOL_ALIGNMENT, 0, SPOOL_ALIGNMENT);
        memcpy(room, record, size);
        ((struct spool_record *)room)->size = (uint32_t)total | spool_stamp(tail->end);
        for (size_t i = 0; i < count; i++) {
            if (parts[i].size)
                memcpy(room + size, parts[i].bytes, parts[i].size);
            size += parts[i].size;
            room[size++] = 0;
        }
        *tail = (struct tail){room + total, tail->left - total, tail->end + total};
        atomic_store_explicit(&header->end[log], tail->end, memory_order_release);
        // The next unlock would otherwise wait for these lines to come from memory.
        __builtin_prefetch(room + total + CACHE_LINE, 1);
        __builtin_prefetch(room + total + CACHE_LINE + CACHE_LINE, 1);
    }
    pthread_mutex_unlock(&lock);
}

static void before_fork(void)
{
    pthread_mutex_lock(&lock);
}

static void after_fork_in_parent(void)
{
    pthread_mutex_unlock(&lock);
}

static void after_fork_in_child(void)
{
    chunks_abandon();
    if (tails[LOG_NAMES].end)
        memset((void *)known, 0, sizeof known);
    memset(tails, 0, sizeof tails);
    own_thread = 0;
    pthread_mutex_unlock(&lock);
}

bool spool_start(void)
{
    return chunks_start() && pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool spool_open(void)
{
    pthread_mutex_lock(&lock);
    bool usable = chunks_header();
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
    for (size_t way = 0; way < KNOWN_WAYS; way++)
        if (atomic_load_explicit(&known[id % KNOWN_SETS][way], memory_order_acquire) == id)
            return true;
    return false;
}

// The newest goes first, and the oldest is forgotten.
static void remember(spool_id id)
{
    for (size_t way = 0; id && way < KNOWN_WAYS; way++)
        id = atomic_exchange(&known[id % KNOWN_SETS][way], id);
}

void spool_frame(spool_id id, bool native, uint64_t position, const char *file, const char *function)
{
    struct spool_frame frame = {.record.type = SPOOL_FRAME, .id = id, .position = position, .native = native};
    append(LOG_NAMES, &frame.record, sizeof frame, (struct part[]){text_part(file), text_part(function)}, 2);
    remember(id);
}

spool_id spool_name(const char *name)
{
    struct spool_frame named = {.record.type = SPOOL_NAME, .id = SPOOL_NAME};
    for (const char *at = name; *at; at++)
        named.id = spool_mix(named.id, (unsigned char)*at);
    if (!spool_knows(named.id)) {
        append(LOG_NAMES, &named.record, sizeof named, (struct part[]){text_part(name)}, 1);
        remember(named.id);
    }
    return named.id;
}

void spool_stack(spool_id id, const spool_id *frames, size_t depth)
{
    struct spool_stack stack = {.record.type = SPOOL_STACK, .id = id};
    append(LOG_NAMES, &stack.record, sizeof stack, &(struct part){frames, depth * sizeof *frames}, 1);
    remember(id);
}
