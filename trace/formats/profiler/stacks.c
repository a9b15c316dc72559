// The trace has no stacks, but it has when each call began and ended.
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/formats/profiler/profiler.h"
#include "trace/model/activities.h"

struct known_call {
    row_id stack, operators;
    uint32_t backward; // the call that evaluates a node of the graph
    uint32_t outermost;
    bool starts_step, done;
};

static int by_start(const void *a, const void *b)
{
    const struct call *one = a, *two = b;
    return one->start_ns != two->start_ns ? COMPARE(one->start_ns, two->start_ns)
           : one->end_ns != two->end_ns   ? COMPARE(two->end_ns, one->end_ns)
                                          : COMPARE(two->python, one->python);
}

struct open_call {
    int64_t key; // a thread
    uint32_t value;
};

static uint32_t call_at(const struct call *calls, struct open_call **open, int32_t thread, int64_t time_ns)
{
    uint32_t call = hmget(*open, (int64_t)thread);
    while (call && calls[call].end_ns < time_ns)
        call = calls[call].caller;
    hmput(*open, (int64_t)thread, call);
    return call;
}

// Whether it lies in an operator that made a node of the graph. Only for a profile with no Python calls.
static bool is_forward(struct call_stacks *stacks, uint32_t call)
{
    uint32_t outermost = stacks->known[call].outermost;
    int64_t sequence = stacks->calls[outermost].sequence;
    uint32_t maker = sequence ? hmget(stacks->forward, sequence) : 0;
    return maker && stacks->known[maker].outermost == outermost;
}

static int earliest_first(const void *a, const void *b)
{
    return COMPARE(*(const int64_t *)a, *(const int64_t *)b);
}

// Operators alone would pass a model's layers off as steps. A step starts where the program says, or else
// with each forward pass that follows a backward one.
static void mark_steps(struct call_stacks *stacks, struct profile *profile)
{
    int64_t *starts = profile->step_starts_ns;
    ARRAY_SORT(starts, earliest_first);
    // With no schedule of its own, or none that the program follows, the profiler has at most one step.
    ptrdiff_t stated = arrlen(starts) > 1 ? arrlen(starts) : 0, begun = 0;
    bool due = !stated;
    FOR_EACH (record, profile->records) {
        struct known_call *known = &stacks->known[record->call];
        for (; begun < stated && starts[begun] <= record->time_ns; begun++)
            due = true;
        due |= !stated && known->backward;
        if (due && record->call && record->type != EVENT_FREE && !known->backward &&
            (stated || is_forward(stacks, record->call))) {
            known->starts_step = stacks->has_steps = true;
            due = false;
        }
    }
}

void call_stacks_start(struct call_stacks *stacks, struct profile *profile, struct writer *writer)
{
    arrput(profile->calls, ((struct call){.start_ns = -1}));
    ARRAY_SORT(profile->calls, by_start);
    struct call *calls = profile->calls;
    *stacks = (struct call_stacks){writer, calls, heap_zeroed(arrlenu(calls), sizeof *stacks->known)};
    struct open_call *open = NULL;
    uint32_t next = 1;
    FOR_EACH (record, profile->records) {
        for (; next < arrlenu(calls) && calls[next].start_ns <= record->time_ns; next++) {
            struct call *call = &calls[next];
            call->caller = call_at(calls, &open, call->thread, call->start_ns + 1);
            hmput(open, (int64_t)call->thread, next);
            stacks->known[next].backward = call->backward ? next : stacks->known[call->caller].backward;
            stacks->known[next].outermost = call->caller ? stacks->known[call->caller].outermost : next;
            // Operators share a number until one of them makes a node.
            if (call->sequence && !stacks->known[next].backward)
                hmput(stacks->forward, call->sequence, next);
            stacks->has_python |= call->python;
        }
        record->call = call_at(calls, &open, record->thread, record->time_ns);
    }
    hmfree(open);
    if (!stacks->has_python)
        mark_steps(stacks, profile);
}

// The profiler cuts the folder that a file was imported from off its path, so only its name can tell the
// user's own code.
static const char *folder_of(const char *file)
{
    static const char packages[] =
        " accelerate apex bitsandbytes composer datasets deepspeed diffusers einops fairscale flash_attn functorch"
        " IPython ipykernel lightning lightning_fabric lightning_utilities megatron numpy peft pytorch_lightning ray"
        " safetensors sentence_transformers sglang timm torch torch_geometric torchaudio torchmetrics torchvision"
        " tornado tqdm traitlets transformer_engine transformers triton trl vllm wandb xformers ";
    static const char standard[] =
        " asyncio concurrent contextlib.py copy.py dataclasses.py functools.py importlib"
        " multiprocessing pickle.py runpy.py threading.py typing.py unittest ";
    char word[64] = "";
    text_append(word, sizeof word, " %.*s ", (int)strcspn(file, "/"), file);
    return !text_ends(word, " ")      ? ""
           : text_has(packages, word) ? ".../site-packages/"
           : text_has(standard, word) ? ".../lib/python3/"
                                      : "";
}

// "train.py(12): step"
static row_id add_function(struct writer *writer, row_id caller, const char *name)
{
    const char *end = strstr(name, "): "), *line = end;
    while (line > name && *line != '(')
        line--;
    char *file = heap_format("%s%.*s", folder_of(name), (int)(line - name), name);
    row_id stack = writer_stack(
        writer, caller,
        (struct frame){.file = file, .function = end + strlen("): "), .line = strtol(line + 1, NULL, 10)});
    free(file);
    return stack;
}

static const struct known_call *learn(struct call_stacks *stacks, uint32_t call)
{
    uint32_t *path = NULL;
    for (uint32_t each = call; each && !stacks->known[each].done; each = stacks->calls[each].caller)
        arrput(path, each);
    while (arrlen(path)) {
        uint32_t id = arrpop(path);
        const struct call *own = &stacks->calls[id];
        struct known_call caller = stacks->known[own->caller], *known = &stacks->known[id];
        known->done = true;
        if (own->python) {
            known->stack = add_function(stacks->writer, caller.stack, own->name);
            continue;
        }
        // With no line of the call, the first operator is all that tells a function's statements apart.
        known->stack = caller.stack && !caller.operators
                           ? writer_stack(stacks->writer, caller.stack, (struct frame){.function = own->name})
                           : caller.stack;
        known->operators = writer_stack(stacks->writer, caller.operators,
                                        (struct frame){.function = own->name, .module = ""});
    }
    arrfree(path);
    return &stacks->known[call];
}

// What stands for the Python stack where there is none.
static row_id stage_of(struct call_stacks *stacks, uint32_t call)
{
    const struct known_call *known = &stacks->known[call];
    if (!known->starts_step && !is_forward(stacks, call))
        return 0;
    row_id stage = writer_stack(
        stacks->writer, 0,
        (struct frame){.function = known->starts_step ? "(start of a step)" : FORWARD_PASS_FRAME});
    return writer_stack(stacks->writer, stage,
                        (struct frame){.function = stacks->calls[known->outermost].name});
}

void call_stacks_describe(struct call_stacks *stacks, uint32_t call, struct site *site)
{
    uint32_t backward = stacks->known[call].backward;
    site->backward = backward != 0;
    if (!stacks->has_python && !stacks->has_steps)
        return;
    const struct known_call *known = learn(stacks, stacks->has_python ? call : stacks->known[call].outermost);
    site->stack = stacks->has_python ? known->stack : stage_of(stacks, call);
    site->native_stack = known->operators;
    if (backward)
        site->forward_stack = learn(stacks, hmget(stacks->forward, stacks->calls[backward].sequence))->stack;
}

void call_stacks_free(struct call_stacks *stacks)
{
    free(stacks->known);
    hmfree(stacks->forward);
}
