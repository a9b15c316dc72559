#include "trace/recorder/stacks/python.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "lib/array.h"
#include "lib/text.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/stacks/stacks.h"

#define PYTHON_SEED UINT64_C(0x707974686f6e)

enum {
    ABSENT = -1,
    OWNED_BY_INTERPRETER = 3, // and above: a marker between C and Python, with no code of its own
};

// Offsets in bytes, from each version's headers. Those in objects count from the end of PyObject,
// which is longer in a free-threaded build.
static const struct layout {
    int minor;
    bool free_threaded;
    int top, top_inner; // the thread's newest frame is one or two pointers away
    int caller, code, instruction, owner, locals;
    int file, name, first_line;
    int ascii_data, wide_data, kind_shift;
} layouts[] = {
    {9, false, 24, ABSENT, 24, 32, 104, ABSENT, 360, 88, 96, 24, 32, 56, 2},
    {10, false, 24, ABSENT, 24, 32, 96, ABSENT, 352, 88, 96, 24, 32, 56, 2},
    {11, false, 56, 8, 48, 32, 56, ABSENT, 72, 96, 104, 56, 32, 56, 2},
    {12, false, 56, 0, 8, 0, 56, 70, 72, 96, 104, 52, 24, 40, 2},
    {13, false, 72, ABSENT, 8, 0, 56, 70, 72, 96, 104, 52, 24, 40, 2},
    {13, true, 72, ABSENT, 8, 0, 56, 70, 72, 96, 104, 52, 24, 40, 2},
    {14, false, 72, ABSENT, 8, 0, 56, 74, 80, 96, 104, 52, 24, 40, 2},
    {14, true, 72, ABSENT, 8, 0, 56, 78, 80, 96, 104, 52, 24, 40, 8},
    {15, false, 72, ABSENT, 8, 0, 56, 74, 80, 96, 104, 52, 24, 40, 2},
    {15, true, 72, ABSENT, 8, 0, 56, 78, 80, 96, 104, 52, 24, 40, 8},
};

enum {
    STRING_LENGTH = 0,
    STRING_STATE = 16,
    BYTECODE_IN_3_11 = 168,
    TYPE_DESTRUCTOR = 32,
    FRAME_IN_OBJECT = 24, // from 3.11; before that they are one
    LATEST_STACKS = 2048,
    OUTER_FRAMES = 128,
    INNER_FRAMES = SPOOL_DEEPEST_STACK - OUTER_FRAMES - 1,
};

static struct {
    const struct layout *layout;
    int header; // sizeof(PyObject), which ends with its type
    char *code_type, *string_type;
    const char *watched_code;
    void (*free_code)(void *code);
    int (*initialised)(void);
    const char *(*own_thread)(void);
    int (*line_in_code)(const void *code, int offset);
    int (*line_of_frame)(const void *frame);
} python;

// Rises whenever an address may come to mean other code.
static _Atomic spool_id generation;

static const char *pointer_at(const char *object, int offset)
{
    return *(const char *const *)(object + offset);
}

static int32_t integer_at(const char *object, int offset)
{
    return *(const int32_t *)(object + offset);
}

static bool has_type(const char *object, const void *type)
{
    return object && pointer_at(object, python.header - 8) == type;
}

static const struct layout *find_layout(const char *version)
{
    const void *type_type = dlsym(RTLD_DEFAULT, "PyType_Type");
    python.code_type = dlsym(RTLD_DEFAULT, "PyCode_Type");
    python.string_type = dlsym(RTLD_DEFAULT, "PyUnicode_Type");
    python.initialised = dlsym(RTLD_DEFAULT, "Py_IsInitialized");
    python.own_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.line_in_code = dlsym(RTLD_DEFAULT, "PyCode_Addr2Line");
    python.line_of_frame = dlsym(RTLD_DEFAULT, "PyUnstable_InterpreterFrame_GetLine");
    long minor = text_starts(version, "3.") ? strtol(version + 2, NULL, 10) : 0;
    if (!type_type || !python.code_type || !python.string_type || !python.initialised || !python.own_thread ||
        !python.line_in_code || (minor >= 12 && !python.line_of_frame))
        return NULL;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        python.header = layouts[i].free_threaded ? 32 : 16;
        if (layouts[i].minor == minor && has_type(python.code_type, type_type))
            return &layouts[i];
    }
    return NULL;
}

static void forget_stacks(void)
{
    generation++;
}

static void on_free_code(void *code)
{
    forget_stacks();
    python.free_code(code);
}

static bool watch_code(void)
{
    void (**destructor)(void *) = (void *)(python.code_type + python.header + TYPE_DESTRUCTOR);
    python.free_code = *destructor;
    __atomic_store_n(destructor, on_free_code, __ATOMIC_RELEASE);
    // A child has a spool of its own, in which no stack is defined.
    return pthread_atfork(NULL, NULL, forget_stacks) == 0;
}

void python_start(void)
{
    const char *(*get_version)(void) = dlsym(RTLD_DEFAULT, "Py_GetVersion");
    if (!get_version)
        return;
    const char *version = get_version();
    const struct layout *layout = find_layout(version);
    if (layout && watch_code())
        python.layout = layout;
    if (!layout)
        spool_warn(false,
                   "Python %.*s has a layout that gpumem does not know (it knows CPython 3.%d to 3.%d), "
                   "so stacks will be native ones",
                   (int)strcspn(version, " "), version, layouts->minor, layouts[COUNT_OF(layouts) - 1].minor);
}

struct string {
    const char *data;
    size_t length, width;
};

static struct string string_at(const char *code, int offset)
{
    const char *object = pointer_at(code, python.header + offset);
    if (!has_type(object, python.string_type))
        return (struct string){0};
    const char *body = object + python.header;
    unsigned state = (unsigned)integer_at(body, STRING_STATE) >> python.layout->kind_shift;
    bool compact = state & 8, ascii = state & 16;
    if (!compact)
        return (struct string){0};
    return (struct string){body + (ascii ? python.layout->ascii_data : python.layout->wide_data),
                           (size_t)integer_at(body, STRING_LENGTH), state & 7};
}

static void to_utf8(struct string string, char *out, size_t size)
{
    const char *end = out + size - 5;
    for (size_t i = 0; i < string.length && out < end; i++) {
        uint32_t point = 0;
        memcpy(&point, string.data + i * string.width, string.width);
        int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
        *out++ = (char)((more ? 0xff80U >> more : 0) | point >> 6 * more);
        while (more--)
            *out++ = (char)(0x80 | (point >> 6 * more & 0x3f));
    }
    *out = '\0';
}

// From 3.14 on, the low bits are flags.
static const char *reference_at(const char *frame, int offset)
{
    return (const char *)((uintptr_t)pointer_at(frame, offset) & ~(uintptr_t)7);
}

static const char *code_of(const char *frame)
{
    const struct layout *layout = python.layout;
    if (layout->owner != ABSENT && frame[layout->owner] >= OWNED_BY_INTERPRETER)
        return NULL;
    const char *code = reference_at(frame, layout->code);
    return has_type(code, python.code_type) ? code : NULL;
}

static intptr_t instruction_of(const char *frame)
{
    int offset = python.layout->instruction;
    return python.layout->minor <= 10 ? integer_at(frame, offset) : (intptr_t)pointer_at(frame, offset);
}

static int line_of(const char *frame, const char *code)
{
    intptr_t instruction = instruction_of(frame);
    switch (python.layout->minor) {
    case 9:
        return python.line_in_code(code, (int)instruction);
    case 10:
        return python.line_in_code(code, (int)instruction * 2);
    case 11:
        return python.line_in_code(code,
                                   (int)(instruction - (intptr_t)(code + python.header + BYTECODE_IN_3_11)));
    default:
        return python.line_of_frame(frame);
    }
}

// A freed code object's address is soon used again, so the id also takes in what tells two of them apart.
static spool_id frame_id(const char *frame, const char *code)
{
    const struct layout *layout = python.layout;
    struct string file = string_at(code, layout->file);
    uint64_t ending[2] = {0};
    if (file.length >= sizeof ending)
        memcpy(ending, file.data + file.length * file.width - sizeof ending, sizeof ending);
    else if (file.length)
        memcpy(ending, file.data, file.length);
    spool_id id = spool_mix(spool_mix(~PYTHON_SEED, (uintptr_t)code), (uint64_t)instruction_of(frame));
    id = spool_mix(spool_mix(id, ending[0]), ending[1] + (uintptr_t)file.data);
    id = spool_mix(id, (uintptr_t)pointer_at(code, python.header + layout->name));
    return spool_mix(id, (uint64_t)integer_at(code, python.header + layout->first_line));
}

// Where a stack goes on from this frame, its `place`th from the top. Of one that is too deep, that is at its
// outer end, where the user's line may well be.
static const char *next_frame(const char *frame, size_t place)
{
    const char *next = pointer_at(frame, python.layout->caller);
    size_t left = 0;
    for (frame = place == INNER_FRAMES ? next : NULL; frame; frame = pointer_at(frame, python.layout->caller))
        next = ++left > OUTER_FRAMES ? pointer_at(next, python.layout->caller) : next;
    return next;
}

static void define_stack(spool_id stack, const char *top)
{
    spool_id frames[SPOOL_DEEPEST_STACK];
    size_t depth = 0, place = 0;
    for (const char *frame = top, *callee = NULL; frame; callee = frame, frame = next_frame(frame, ++place)) {
        if (callee && pointer_at(callee, python.layout->caller) != frame)
            frames[depth++] = frames_left_out();
        const char *code = code_of(frame);
        if (!code)
            continue;
        spool_id id = frame_id(frame, code);
        if (!spool_knows(id)) {
            // The interpreter's own trampolines have no lines.
            if (integer_at(code, python.header + python.layout->first_line) <= 0)
                continue;
            char file[SPOOL_LONGEST_TEXT], name[256];
            to_utf8(string_at(code, python.layout->file), file, sizeof file);
            to_utf8(string_at(code, python.layout->name), name, sizeof name);
            int line = line_of(frame, code);
            spool_frame(id, false, line > 0 ? (uint64_t)line : 0, file, name);
        }
        frames[depth++] = id;
    }
    spool_stack(stack, frames, depth);
}

static COLD spool_id stack_id(const char *top)
{
    spool_id id = PYTHON_SEED;
    size_t depth = 0, place = 0;
    for (const char *frame = top; frame; frame = next_frame(frame, ++place)) {
        const char *code = code_of(frame);
        if (code) {
            id = spool_mix(id, frame_id(frame, code));
            depth++;
        }
    }
    if (depth && !spool_knows(id))
        define_stack(id, top);
    return depth ? id : 0;
}

static const char *top_frame(void)
{
    const struct layout *layout = python.layout;
    // Python stops counting as initialised just before it frees the state of threads that are still running.
    const char *thread = layout && python.initialised() ? python.own_thread() : NULL;
    const char *top = thread ? pointer_at(thread, layout->top) : NULL;
    return top && layout->top_inner != ABSENT ? pointer_at(top, layout->top_inner) : top;
}

// Tells stacks apart within a generation. It reads only the frames, which are still in the processor's cache,
// where their code objects and file names are not.
static spool_id shape_of(const char *frame, const char **watched_frame)
{
    spool_id shape = spool_mix(PYTHON_SEED, generation);
    const char *watched_code = python.watched_code;
    while (frame) {
        const char *code = reference_at(frame, python.layout->code);
        if (code == watched_code && code && !*watched_frame)
            *watched_frame = frame;
        shape = spool_mix(shape, (uintptr_t)code + spool_mix(0, (uint64_t)instruction_of(frame)));
        frame = pointer_at(frame, python.layout->caller);
    }
    return shape;
}

HOT APART struct python_place python_here(void)
{
    static struct cache_slot latest[LATEST_STACKS];
    const char *top = top_frame(), *watched = NULL;
    if (!top)
        return (struct python_place){0};
    spool_id shape = shape_of(top, &watched);
    struct cache_slot *slot = &latest[shape % LATEST_STACKS];
    spool_id id = cache_slot_get(slot, shape);
    return (struct python_place){id ? id : cache_slot_put(slot, shape, stack_id(top)),
                                 watched ? python_object_id(reference_at(watched, python.layout->locals))
                                         : 0};
}

void python_watch_method(const void *code)
{
    python.watched_code = code;
}

// An address is soon used again, and less often for the same type.
spool_id python_object_id(const void *object)
{
    return object && python.layout
               ? spool_mix((uintptr_t)pointer_at(object, python.header - 8) << 20, (uintptr_t)object)
               : 0;
}

bool python_is_in(const char *const *files, int depth)
{
    for (const char *frame = top_frame(); frame && depth; frame = pointer_at(frame, python.layout->caller)) {
        const char *code = code_of(frame);
        if (!code)
            continue;
        char file[SPOOL_LONGEST_TEXT];
        to_utf8(string_at(code, python.layout->file), file, sizeof file);
        if (text_has_any(file, files))
            return true;
        depth--;
    }
    return false;
}

void *python_variable(const void *frame, int index)
{
    const struct layout *layout = python.layout;
    if (!layout)
        return NULL;
    return (void *)reference_at(layout->minor <= 10 ? frame : pointer_at(frame, FRAME_IN_OBJECT),
                                layout->locals + 8 * index);
}
