#include "trace/recorder/adapters/pytorch/settings.h"

#include <stdlib.h>

#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"

#define SHARED_CONFIG "_ZN3c1016CachingAllocator26AcceleratorAllocatorConfig8instanceEv"
#define CUDA_CONFIG "_ZZN3c104cuda20CUDACachingAllocator19CUDAAllocatorConfig8instanceEvE10s_instance"

// libstdc++'s std::string. A short one holds its text in place of its capacity.
struct cxx_string {
    const char *data;
    size_t length;
    size_t capacity;
};

enum {
    SHORT_STRING = 15,
    WORDS_SEARCHED = 24,
};

static const struct cxx_string *parsed;

static bool is_string(const struct cxx_string *string)
{
    if (string->data == (const char *)&string->capacity)
        return string->length <= SHORT_STRING;
    uintptr_t address = (uintptr_t)string->data;
    return address >= 1 << 16 && address < UINT64_C(1) << 47 && address % 8 == 0 &&
           string->capacity > SHORT_STRING && string->capacity <= SPOOL_LONGEST_TEXT &&
           string->length <= string->capacity;
}

static const uint64_t *find_config(const struct module *c10_cuda)
{
    // Some releases have the shared class but do not use it yet; creating it would parse the settings anew.
    struct module c10;
    if (module_symbol(c10_cuda, SHARED_CONFIG).name && module_named("libc10.so", &c10)) {
        const uint64_t *(*instance)(void) = module_symbol(&c10, SHARED_CONFIG).address;
        return instance ? instance() : NULL;
    }
    const uint64_t *const *instance = module_symbol(c10_cuda, CUDA_CONFIG).address;
    return instance ? *instance : NULL;
}

static COLD void record(enum event_type type, const char *settings)
{
    spool_event(
        &(struct spool_event){.record.type = type, .device = SPOOL_NO_DEVICE, .pool = FRAMEWORK_PYTORCH},
        NULL, settings);
}

static void record_if_new(enum event_type type, const char *settings, size_t length, _Atomic spool_id *last)
{
    spool_id hash = 0;
    for (size_t i = 0; i < length && settings[i]; i++)
        hash = spool_mix(hash, (unsigned char)settings[i]);
    if (hash != *last && atomic_exchange(last, hash) != hash)
        record(type, settings);
}

static const char *environment(void)
{
    const char *asked = getenv("PYTORCH_CUDA_ALLOC_CONF");
    asked = asked && *asked ? asked : getenv("PYTORCH_ALLOC_CONF");
    return asked ? asked : "";
}

void pytorch_settings_start(const struct module *c10_cuda, const struct pytorch_layout *layout)
{
    // The config keeps the last text that it parsed. That is its only string, at an offset that varies.
    const uint64_t *config = layout->new_strings ? find_config(c10_cuda) : NULL;
    for (int word = 0; config && !parsed && word < WORDS_SEARCHED; word++)
        if (is_string((const struct cxx_string *)(config + word)))
            parsed = (const struct cxx_string *)(config + word);
    if (!parsed && *environment())
        record(EVENT_SETTINGS, environment());
}

void pytorch_settings_poll(void)
{
    static _Atomic spool_id last;
    if (parsed)
        record_if_new(EVENT_SETTINGS, parsed->data, parsed->length, &last);
}

void pytorch_settings_poll_environment(void)
{
    static _Atomic spool_id last;
    record_if_new(EVENT_SETTINGS_ASKED, environment(), SPOOL_LONGEST_TEXT, &last);
}
