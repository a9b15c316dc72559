#include "trace/recorder/core/spool.h"

#include <pthread.h>
#include <stdarg.h>
#include <sys/syscall.h>

#include "lib/array.h"
#include "lib/size.h"
#include "trace/recorder/core/chunks.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spinlock.h"
#include "trace/recorder/core/ticks.h"

enum {
    CACHE_LINE = 64,
    PREFETCH_DISTANCE = 4 * CACHE_LINE,
    KNOWN_SETS = 1 << 15,
    // With one id to a place, two busy stacks that met would be defined again without end.
    KNOWN_WAYS = CACHE_LINE / sizeof(spool_id),
};

static struct spinlock lock;
static struct spool_header *header;
static struct tail {
    uint8_t *room;
    size_t left; // in the chunk
    uint64_t end;
} tails[LOG_COUNT];
static _Alignas(CACHE_LINE) _Atomic spool_id known[KNOWN_SETS][KNOWN_WAYS];
static _Thread_local int32_t own_thread;
_Thread_local const char *spool_entry_point;

// The chunk is closed before the next is asked for, so that the collector can give it back.
static COLD bool turn_chunk(enum spool_log log)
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
    size_t length = text ? strlen(text) : 0;
    return (struct part){text, MIN(length, SPOOL_LONGEST_TEXT)};
}

// Null where there is no room. Otherwise the lock is held until `publish`.
static uint8_t *reserve(enum spool_log log, size_t size)
{
    spinlock_take(&lock);
    if (size <= tails[log].left || turn_chunk(log))
        return tails[log].room;
    spinlock_release(&lock);
    return NULL;
}

static void publish(enum spool_log log, size_t size)
{
    struct tail *tail = &tails[log];
    ((struct spool_record *)tail->room)->size = (uint32_t)size | spool_stamp(tail->end);
    *tail = (struct tail){tail->room + size, tail->left - size, tail->end + size};
    atomic_store_explicit(&header->end[log], tail->end, memory_order_release);
    // The program's next atomic operation would otherwise wait for the line to come from memory.
    __builtin_prefetch(tail->room + PREFETCH_DISTANCE, 1);
    spinlock_release(&lock);
}

// Each part is followed by a zero.
static void append(enum spool_log log, const struct spool_record *record, size_t size,
                   const struct part *parts, size_t count)
{
    size_t total = size;
    for (size_t i = 0; i < count; i++)
        total += parts[i].size + 1;
    total = round_up(total, SPOOL_ALIGNMENT);
    uint8_t *room = reserve(log, total);
    if (!room)
        return;
    memset(room + total - SPOOL_ALIGNMENT, 0, SPOOL_ALIGNMENT);
    memcpy(room, record, size);
    for (size_t i = 0; i < count; i++) {
        if (parts[i].size)
            memcpy(room + size, parts[i].bytes, parts[i].size);
        size += parts[i].size;
        room[size++] = 0;
    }
    publish(log, total);
}

static void before_fork(void)
{
    spinlock_take(&lock);
}

static void after_fork_in_parent(void)
{
    spinlock_release(&lock);
}

static void after_fork_in_child(void)
{
    chunks_abandon();
    if (tails[LOG_NAMES].end)
        memset((void *)known, 0, sizeof known);
    memset(tails, 0, sizeof tails);
    own_thread = 0;
    spinlock_release(&lock);
}

bool spool_start(void)
{
    return chunks_start() && pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child) == 0;
}

bool spool_open(void)
{
    spinlock_take(&lock);
    bool usable = chunks_header();
    spinlock_release(&lock);
    return usable;
}

static COLD int32_t learn_thread(void)
{
    return own_thread = (int32_t)syscall(SYS_gettid);
}

int32_t spool_thread(void)
{
    return own_thread ? own_thread : learn_thread();
}

void spool_locate(struct spool_event *event, struct origin origin)
{
    event->stack = origin.stack;
    event->native_stack = origin.native_stack;
    event->forward_stack = origin.forward_stack;
    event->backward = origin.backward;
}

APART void spool_event(struct spool_event *event, const char *call, const char *text)
{
    bool current = event->record.type != EVENT_WORK;
    if (current) {
        event->thread = spool_thread();
        event->time_us = ticks_to_us(ticks_now());
    }
    struct part texts[SPOOL_EVENT_TEXTS] = {
        text_part(call), text_part(text),
        text_part(current && event->kind != KIND_REQUEST ? spool_entry_point : NULL)};
    append(LOG_EVENTS, &event->record, sizeof *event, texts, COUNT_OF(texts));
}

struct spool_event spool_request_event(enum event_type type, struct pool_request request)
{
    return (struct spool_event){.record.type = type,
                                .address = request.address,
                                .size = request.size,
                                .stream = request.stream,
                                .private_pool = request.private_pool,
                                .label = request.label,
                                .device = request.device,
                                .kind = KIND_REQUEST,
                                .pool = (uint8_t)request.pool};
}

void spool_request(enum event_type type, struct pool_request request, struct origin origin, uint64_t tick)
{
    if (__builtin_expect(request.private_pool != 0, false)) {
        struct spool_event event = spool_request_event(type, request);
        spool_locate(&event, origin);
        spool_event(&event, NULL, NULL);
        return;
    }
    int32_t thread = spool_thread();
    int64_t time_us = ticks_to_us(tick);
    size_t size = sizeof(struct spool_brief) + (request.label.operation ? sizeof request.label : 0);
    struct spool_brief *brief = (void *)reserve(LOG_EVENTS, size);
    if (!brief)
        return;
    *brief = (struct spool_brief){.record.type = SPOOL_BRIEF + type,
                                  .time_us = time_us,
                                  .address = request.address,
                                  .size = request.size,
                                  .stream = request.stream,
                                  .stack = origin.stack ? origin.stack : origin.native_stack,
                                  .forward_stack = origin.forward_stack,
                                  .thread = thread,
                                  .device = request.device,
                                  .pool = request.pool,
                                  .backward = origin.backward,
                                  .native_stack = !origin.stack};
    if (request.label.operation)
        *(struct spool_label *)(brief + 1) = request.label;
    publish(LOG_EVENTS, size);
}

void spool_mark(uint64_t address, enum tensor_role role)
{
    struct spool_mark *mark = (void *)reserve(LOG_EVENTS, sizeof *mark);
    if (!mark)
        return;
    *mark = (struct spool_mark){.record.type = SPOOL_MARK, .address = address, .role = role};
    publish(LOG_EVENTS, sizeof *mark);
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

static spool_id mix_text(spool_id hash, const char *text)
{
    for (; text && *text; text++)
        hash = spool_mix(hash, (unsigned char)*text);
    return spool_mix(hash, 0);
}

COLD spool_id spool_label_part(enum spool_type type, uint64_t number, const char *first, const char *second)
{
    struct spool_frame part = {.record.type = type, .position = number};
    part.id = mix_text(mix_text(spool_mix(type, number << 32), first), second) >> 8;
    if (!spool_knows(part.id)) {
        append(LOG_NAMES, &part.record, sizeof part, (struct part[]){text_part(first), text_part(second)}, 2);
        remember(part.id);
    }
    return part.id;
}

COLD spool_id spool_name(const char *name)
{
    struct spool_frame named = {.record.type = SPOOL_NAME, .id = mix_text(SPOOL_NAME, name)};
    if (!spool_knows(named.id)) {
        append(LOG_NAMES, &named.record, sizeof named, (struct part[]){text_part(name)}, 1);
        remember(named.id);
    }
    return named.id;
}

spool_id spool_julia_frame(const char *file, int line, const char *function)
{
    return spool_label_part(SPOOL_JULIA_FRAME, (uint64_t)line, file, function);
}

static void define_list(enum spool_type type, spool_id id, const spool_id *frames, size_t count)
{
    struct spool_stack stack = {.record.type = type, .id = id};
    append(LOG_NAMES, &stack.record, sizeof stack, &(struct part){frames, count * sizeof *frames}, 1);
    remember(id);
}

void spool_inlined(spool_id id, const spool_id *frames, size_t count)
{
    define_list(SPOOL_INLINED, id, frames, count);
}

void spool_stack(spool_id id, const spool_id *frames, size_t depth)
{
    define_list(SPOOL_STACK, id, frames, depth);
}
