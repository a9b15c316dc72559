// NVTX ranges name a job's phases. Each library with NVTX in it loads us through NVTX_INJECTION64_PATH and
// offers its table of functions. Named domains are left out: libraries mark their every call in those.
#include <stdio.h>
#include <string.h>
#include <wchar.h>

#include "lib/array.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"

enum {
    TABLE_OF_CALLBACKS = 1,
    MODULE_CORE = 1,
    MODULE_DOMAINS = 5,
    MESSAGE_TEXT = 1,
    MESSAGE_WIDE,
    MESSAGE_REGISTERED,
};

struct callbacks {
    size_t size;
    int (*get_functions)(int module, void ****slots, unsigned *count);
};

struct attributes {
    uint32_t unused[8];
    int32_t message_type;
    const void *message;
};

EXPORTED int InitializeInjectionNvtx2(const struct callbacks *(*get_table)(uint32_t which));

static _Thread_local int depth;

static void record(enum event_type type, uint64_t range, const char *name)
{
    if (recorder_start())
        spool_event(&(struct spool_event){.record.type = type, .device = SPOOL_NO_DEVICE, .address = range},
                    NULL, name);
}

struct name {
    char text[256];
};

static struct name name_of(const struct attributes *attributes)
{
    struct name name = {""};
    int type = attributes && attributes->message ? attributes->message_type : 0;
    if (type == MESSAGE_TEXT || type == MESSAGE_REGISTERED)
        snprintf(name.text, sizeof name.text, "%s", (const char *)attributes->message);
    // The program's locale may not be able to write wide characters.
    const wchar_t *wide = type == MESSAGE_WIDE ? attributes->message : L"";
    for (size_t i = 0; i < sizeof name.text - 1 && wide[i]; i++)
        name.text[i] = (char)(wide[i] < 128 ? wide[i] : '?');
    return name;
}

// Ranges that are started and ended count from 1, below all of these.
static uint64_t nested_range(void)
{
    return (uint64_t)spool_thread() << 40 | (uint32_t)depth;
}

static int push(const struct attributes *attributes)
{
    record(EVENT_PHASE_BEGIN, nested_range(), name_of(attributes).text);
    return depth++;
}

static int pop(void)
{
    if (!depth)
        return -1;
    depth--;
    record(EVENT_PHASE_END, nested_range(), NULL);
    return depth;
}

static uint64_t start(const struct attributes *attributes)
{
    static _Atomic uint64_t started;
    uint64_t range = ++started;
    record(EVENT_PHASE_BEGIN, range, name_of(attributes).text);
    return range;
}

static void end(uint64_t range)
{
    record(EVENT_PHASE_END, range, NULL);
}

#define NAMED(type, name) (&(struct attributes){.message_type = (type), .message = (name)})

static int push_text(const char *name)
{
    return push(NAMED(MESSAGE_TEXT, name));
}

static int push_wide(const wchar_t *name)
{
    return push(NAMED(MESSAGE_WIDE, name));
}

static uint64_t start_text(const char *name)
{
    return start(NAMED(MESSAGE_TEXT, name));
}

static uint64_t start_wide(const wchar_t *name)
{
    return start(NAMED(MESSAGE_WIDE, name));
}

static int push_in(const void *domain, const struct attributes *attributes)
{
    return domain ? 0 : push(attributes);
}

static int pop_in(const void *domain)
{
    return domain ? 0 : pop();
}

static uint64_t start_in(const void *domain, const struct attributes *attributes)
{
    return domain ? 0 : start(attributes);
}

static void end_in(const void *domain, uint64_t range)
{
    if (!domain)
        end(range);
}

static const char *register_text(const void *domain, const char *text)
{
    return domain || !text ? "" : strdup(text);
}

static const char *register_wide(const void *domain, const wchar_t *text)
{
    return register_text(domain, name_of(NAMED(MESSAGE_WIDE, text)).text);
}

static const void *make_domain(const void *name)
{
    return name ? "" : NULL;
}

static void fill(const struct callbacks *callbacks, int module, void *const *functions, unsigned count)
{
    void ***slots;
    unsigned size;
    if (!callbacks->get_functions(module, &slots, &size))
        return;
    for (unsigned i = 0; i < count && i < size; i++)
        if (functions[i] && slots[i])
            *slots[i] = functions[i];
}

int InitializeInjectionNvtx2(const struct callbacks *(*get_table)(uint32_t which))
{
    static void *const core[] = {[4] = start, start_text, start_wide, end, push, push_text, push_wide, pop};
    static void *const domains[] = {[2] = start_in,       end_in,        push_in,     pop_in,
                                    [10] = register_text, register_wide, make_domain, make_domain};
    const struct callbacks *callbacks = get_table(TABLE_OF_CALLBACKS);
    if (!callbacks)
        return 0;
    fill(callbacks, MODULE_CORE, core, COUNT_OF(core));
    fill(callbacks, MODULE_DOMAINS, domains, COUNT_OF(domains));
    return 1;
}
