// A snapshot's frames are Python and C++ in one list, innermost first, with nothing to mark which is which.
#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/snapshot/snapshot.h"

enum {
    // The allocator's own frames come first, and are far fewer.
    INNER_FRAMES = 256
};

static const char *function_of(pickle_value frame)
{
    return pickle_text(pickle_get(frame, "name"));
}

static bool is_native(pickle_value frame)
{
    static const char *const endings[] = {".c", ".cc",  ".cpp", ".cxx", ".cu", ".cuh",
                                          ".h", ".hpp", ".inl", ".tcc", ".S",  ".o"};
    const char *file = pickle_text(pickle_get(frame, "filename"));
    if (!file || text_ends(file, ".py") || *file == '<')
        return !file;
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (text_ends(file, endings[i]))
            return true;
    return pickle_integer(pickle_get(frame, "line")) <= 0;
}

static row_id add_frame(struct writer *writer, row_id caller, pickle_value value)
{
    struct frame frame = {.file = pickle_text(pickle_get(value, "filename")),
                          .function = function_of(value),
                          .line = pickle_integer(pickle_get(value, "line"))};
    if (is_native(value)) {
        frame.module = "";
        frame.file = frame.line > 0 ? frame.file : NULL;
    }
    return writer_stack(writer, caller, frame);
}

static bool runs_backward(const char *function)
{
    return text_starts(function, "torch::autograd::Engine::") || text_equal(function, "_engine_run_backward");
}

static struct known_frames add_frames(struct frame_reader *reader, pickle_value frames)
{
    struct known_frames known = {pickle_contents(frames)};
    for (size_t i = pickle_length(frames); i--;) {
        pickle_value frame = pickle_item(frames, i);
        row_id *stack = is_native(frame) ? &known.native_stack : &known.stack;
        struct step step = {frame, *stack};
        *stack = hmget(reader->steps, step);
        if (!*stack) {
            *stack = add_frame(reader->writer, (row_id)step.caller, frame);
            hmput(reader->steps, step, *stack);
        }
        known.backward |= runs_backward(function_of(frame));
    }
    hmputs(reader->known, known);
    return known;
}

void frames_read(struct frame_reader *reader, pickle_value frames, struct site *site)
{
    if (!pickle_length(frames))
        return;
    struct known_frames known = hmgets(reader->known, pickle_contents(frames));
    if (!known.key)
        known = add_frames(reader, frames);
    site->stack = known.stack;
    site->native_stack = known.native_stack;
    site->backward = known.backward;
}

bool frames_call(pickle_value frames, const char *function)
{
    for (size_t i = 0; i < MIN(pickle_length(frames), INNER_FRAMES); i++)
        if (text_equal(function_of(pickle_item(frames, i)), function))
            return true;
    return false;
}
