#include "trace/recorder/stacks/unloads.h"

#include <pthread.h>

#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/core/spinlock.h"
#include "trace/recorder/core/spool.h"

enum {
    MOST_WATCHED = 1024
};

static struct spinlock lock;
static struct watched {
    uintptr_t start;
    spool_id identity;
} watched[MOST_WATCHED];
static size_t count;
static bool overflowed;
static uint64_t unloads_seen, era;

static void take_lock(void)
{
    spinlock_take(&lock);
}

static void release_lock(void)
{
    spinlock_release(&lock);
}

// A child that was forked while we held the loader's lock could never load a library.
void unloads_start(void)
{
    pthread_atfork(take_lock, release_lock, release_lock);
}

// No module can go while the loader is calling back.
static void with_modules_held(int (*action)(struct dl_phdr_info *, size_t, void *), void *context)
{
    take_lock();
    dl_iterate_phdr(action, context);
    release_lock();
}

static spool_id mix_text(spool_id hash, const char *text)
{
    while (*text)
        hash = spool_mix(hash, (unsigned char)*text++);
    return hash;
}

// A library that is rebuilt and loaded again has the same path.
static spool_id identity_of(const struct module *module)
{
    return mix_text(mix_text(module->end, module->path), module_build_id(module).text);
}

static int watch(struct dl_phdr_info *info, size_t size, void *address)
{
    struct module module;
    if (!module_at((uintptr_t)address, &module))
        return 1;
    struct watched wanted = {module.start, identity_of(&module)};
    for (size_t i = 0; i < count; i++)
        if (watched[i].start == wanted.start && watched[i].identity == wanted.identity)
            return 1;
    overflowed |= count == MOST_WATCHED;
    if (count < MOST_WATCHED)
        watched[count++] = wanted;
    return 1;
}

void unloads_watch(uintptr_t address)
{
    with_modules_held(watch, (void *)address);
}

static COLD bool forget_unloaded(void)
{
    size_t before = count;
    for (size_t i = count; i--;) {
        struct module module;
        if (!module_at(watched[i].start, &module) || identity_of(&module) != watched[i].identity)
            watched[i] = watched[--count];
    }
    return count < before || overflowed;
}

static int read_era(struct dl_phdr_info *info, size_t size, void *result)
{
    if (info->dlpi_subs != unloads_seen) {
        unloads_seen = info->dlpi_subs;
        era += forget_unloaded();
    }
    *(uint64_t *)result = era;
    return 1;
}

uint64_t unloads_era(void)
{
    uint64_t result = 0;
    with_modules_held(read_era, &result);
    return result;
}
