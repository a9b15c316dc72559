#include "trace/recorder/pytorch/settings.h"

#include <stdlib.h>

#include "trace/recorder/spool.h"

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
static _Atomic spool_id last_recorded;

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

static void record(const char *settings)
{
    spool_event(&(struct spool_event){.record.type = EVENT_SETTINGS,
                                      .device = SPOOL_NO_DEVICE,
                                      .pool = SPOOL_PYTORCH},
                NULL, settings);
}

void pytorch_settings_start(const struct module *c10_cuda, const struct pytorch_layout *layout)
{
    // The config keeps the last text that it parsed. That is its only string, at an offset that varies.
    const uint64_t *config = layout->new_strings ? find_config(c10_cuda) : NULL;
    for (int word = 0; config && !parsed && word < WORDS_SEARCHED; word++)
        if (is_string((const struct cxx_string *)(config + word)))
            parsed = (const struct cxx_string *)(config + word);
    if (!parsed) {
        const char *asked = getenv("PYTORCH_CUDA_ALLOC_CONF");
        record(asked ? asked : getenv("PYTORCH_ALLOC_CONF"));
    }
}

void pytorch_settings_poll(void)
{
    if (!parsed)
        return;
    const char *text = parsed->data;
    size_t length = parsed->length;
    spool_id hash = 0;
    for (size_t i = 0; i < length && text[i]; i++)
        hash = spool_mix(hash, (unsigned char)text[i]);
    if (hash != last_recorded && atomic_exchange(&last_recorded, hash) != hash)
        record(text);
}
