#include "trace/recorder/adapters/pytorch/operations.h"

#include <ctype.h>
#include <stdlib.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/stacks/python.h"
#include "trace/recorder/stacks/stacks.h"
#include "trace/recorder/walks/schedule.h"

#define OPERATOR "_ZN2at4_ops"

enum {
    MOST_FUNCTIONS = 1 << 13,
    OPERATION_SETS = 1 << 13,
};

enum meaning {
    MEANS_OPERATOR,
    MEANS_RESIZE,
    MEANS_BLAS,
    MEANS_GRADIENT,
    MEANS_COLLECTIVE,
    MEANING_COUNT,
};

static const struct {
    const char *library, *pattern;
    enum meaning meaning;
} landmarks[] = {
    {"libtorch_cuda.so", "_ZN2at6native??resize_bytes_cuda*", MEANS_RESIZE},
    {"libtorch_cuda.so", "_ZN2at4cuda??getCurrentCUDABlas*", MEANS_BLAS},
    {"libtorch_cuda.so", "_ZN2at4cuda??*CUDABlas*Workspace*", MEANS_BLAS},
    {"libtorch_cuda.so", "_ZN4c10d16ProcessGroupNCCL*", MEANS_COLLECTIVE},
    {"libtorch_cpu.so", "_ZN4c10d7Reducer*", MEANS_COLLECTIVE},
    {"libtorch_cpu.so", "_ZN5torch8autograd14AccumulateGrad5applyE*", MEANS_GRADIENT},
    {"libtorch_cpu.so", OPERATOR "*4callE*", MEANS_OPERATOR},
};

// In the order of their addresses.
static struct function {
    struct symbol symbol;
    enum meaning meaning;
} functions[MOST_FUNCTIONS];
static size_t function_count;

static int compare(const void *key, const void *item)
{
    const struct symbol *a = key, *b = item;
    uintptr_t address = (uintptr_t)a->address, start = (uintptr_t)b->address;
    return !a->name && address - start < b->size ? 0 : (address > start) - (address < start);
}

void operations_start(void)
{
    static struct symbol found[MOST_FUNCTIONS];
    for (size_t i = 0; i < COUNT_OF(landmarks); i++) {
        struct module module;
        size_t count =
            module_named(landmarks[i].library, &module)
                ? module_symbols_like(&module, landmarks[i].pattern, found, MOST_FUNCTIONS - function_count)
                : 0;
        while (count--)
            functions[function_count++] = (struct function){found[count], landmarks[i].meaning};
    }
    qsort(functions, function_count, sizeof *functions, compare);
}

// The class of `add.Tensor` is add_Tensor, and the overload is left out.
static void name_operator(const char *symbol, char *name, size_t size)
{
    static const char *const overloads[] = {
        "_memory_format", "_dtype_layout", "_dtype", "_device",    "_dim",    "_int",        "_other", "_out",
        "_self",          "_vec",          "_low",   "_generator", "_source", "_start_step", "_start"};
    char *start;
    int length = (int)strtol(symbol + strlen(OPERATOR), &start, 10);
    text_append(name, size, "%.*s", length, start);
    for (char *at = name + 1; *at; at++)
        if (at[-1] == '_' && isupper(*at))
            at[-1] = '\0';
    for (size_t i = 0; i < COUNT_OF(overloads); i++)
        if (text_ends(name, overloads[i]))
            name[strlen(name) - strlen(overloads[i])] = '\0';
}

static enum tensor_role role_of(const char *const met[MEANING_COUNT], const struct origin *origin, bool raw)
{
    static const char *const sharding[] = {"/torch/distributed/fsdp/", "/torch/distributed/_composable/fsdp/",
                                           NULL};
    static const char *const passes[] = {"/torch/optim/optimizer.py", "/torch/_inductor/", NULL};
    if (met[MEANS_BLAS] || (raw && met[MEANS_OPERATOR] && !met[MEANS_RESIZE]))
        return ROLE_WORKSPACE;
    if (met[MEANS_COLLECTIVE] || python_is_in(sharding, 1))
        return ROLE_COMMUNICATION;
    if (python_is_in(passes, SPOOL_DEEPEST_STACK))
        return ROLE_TEMPORARY;
    if (met[MEANS_GRADIENT])
        return ROLE_GRADIENT;
    return origin->object || origin->backward ? ROLE_TEMPORARY : ROLE_OTHER;
}

static COLD spool_id learn(const struct origin *origin, bool raw)
{
    struct native_stack stack;
    native_stack_capture(&stack);
    const char *met[MEANING_COUNT] = {0}; // the outermost of each
    for (int i = 0; i < stack.depth; i++) {
        const struct function *function = bsearch(&(struct symbol){.address = (char *)stack.addresses[i] - 1},
                                                  functions, function_count, sizeof *functions, compare);
        if (function)
            met[function->meaning] = function->symbol.name;
    }
    char name[128] = "";
    if (met[MEANS_BLAS])
        text_append(name, sizeof name, OPERATION_CUBLAS);
    else if (met[MEANS_OPERATOR])
        name_operator(met[MEANS_OPERATOR], name, sizeof name);
    walks_notice_novelty();
    return spool_label_part(SPOOL_OPERATION, role_of(met, origin, raw), name, NULL);
}

spool_id operation_here(const struct origin *origin, bool raw)
{
    static struct cache_set known[OPERATION_SETS];
    // The busy ones among them, on a few pages that stay in the processor's caches.
    static struct cache_slot lately[1024];
    // One Python instruction can get here in several ways, each with a native stack of its own depth. A
    // thread's variables lie at a fixed distance from its stack, so threads share what they learn.
    uintptr_t depth = (uintptr_t)&spool_entry_point - (uintptr_t)__builtin_frame_address(0);
    spool_id key =
        spool_mix(spool_mix(origin->stack + origin->native_stack, depth << 1 | raw), origin->forward_stack);
    struct cache_slot *slot = &lately[key / OPERATION_SETS % COUNT_OF(lately)];
    spool_id operation = cache_slot_get(slot, key);
    if (operation)
        return operation;
    struct cache_set *set = &known[key % OPERATION_SETS];
    operation = cache_set_get(set, key);
    return cache_slot_put(slot, key, operation ? operation : cache_set_put(set, key, learn(origin, raw)));
}
