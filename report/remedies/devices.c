#include "report/remedies/devices.h"

#include <string.h>

#include "lib/array.h"
#include "lib/containers.h"

static const struct aimed_call {
    const char *opening;
    const char *keyword; // null where it takes the GPU that is current
} calls[] = {
    {"torch.cuda.set_per_process_memory_fraction(", "device="},
    {"rmm.reinitialize(", "devices="},
    {"rmm.mr.set_current_device_resource(", NULL},
};

struct target {
    int ordinal;
    bool among_several; // its process uses other GPUs too
    bool ranked;        // other processes will run the same line
};

static const char *closing_bracket(const char *arguments)
{
    for (int depth = 1; *arguments; arguments++) {
        depth += (*arguments == '(') - (*arguments == ')');
        if (!depth)
            return arguments;
    }
    return NULL;
}

// Null where the text needs no change.
static char *aim_call(const char *text, const struct aimed_call *call, struct target target)
{
    const char *start = strstr(text, call->opening);
    const char *end = start ? closing_bracket(start + strlen(call->opening)) : NULL;
    // With no arguments it is only mentioned.
    if (!end || end[-1] == '(')
        return NULL;
    int before = (int)(start - text), length = (int)(end - start);
    const char *rest = end + 1;
    const char *remark =
        target.ranked && (!*rest || *rest == '\n') ? "  # give each rank its own device" : "";
    if (!target.ordinal && !target.among_several)
        return heap_format("%.*s)%s%s", before + length, text, remark, rest);
    if (call->keyword)
        return heap_format("%.*s, %s%d)%s%s", before + length, text, call->keyword, target.ordinal, remark,
                           rest);
    return heap_format("%.*sfrom cuda.bindings.runtime import cudaSetDevice; cudaSetDevice(%d); %.*s)%s%s%s",
                       before, text, target.ordinal, length, start,
                       target.among_several && target.ordinal ? "; cudaSetDevice(0)" : "", remark, rest);
}

void devices_aim(const struct catalog *catalog, row_id gpu, char **text)
{
    const struct gpu *own = &catalog->gpus[gpu];
    struct target target = {own->ordinal, .ranked = catalog->processes[own->process].rank >= 0};
    FOR_EACH (other, catalog->gpus)
        target.among_several |= other->process == own->process && other->ordinal != own->ordinal;
    for (size_t i = 0; *text && i < COUNT_OF(calls); i++) {
        char *aimed = aim_call(*text, &calls[i], target);
        if (aimed) {
            free(*text);
            *text = aimed;
        }
    }
}
