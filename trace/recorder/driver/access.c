#include "trace/recorder/driver/access.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "lib/size.h"
#include "lib/text.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/driver/copies.h"
#include "trace/recorder/driver/newer_calls.h"
#include "trace/recorder/gpus.h"
#include "trace/recorder/stacks/stacks.h"

enum {
    REGION_BITS = 21,
    ADDRESS_BITS = 48,
    WORD = 8,
    ALLOCATION_ALIGNMENT = 256,
};

static bool recording;
static _Atomic uint8_t regions[(UINT64_C(1) << (ADDRESS_BITS - REGION_BITS)) / 8];

// These are newer than the rest of what we need, so they are looked up only for this mode.
static struct {
    CUresult (*function_parameter)(const void *function, size_t index, size_t *offset, size_t *size);
    CUresult (*kernel_parameter)(const void *kernel, size_t index, size_t *offset, size_t *size);
    CUresult (*function_name)(const char **name, const void *function);
    CUresult (*kernel_name)(const char **name, const void *kernel);
    __typeof__(cuGraphGetNodes) *nodes;
    __typeof__(cuGraphNodeGetType) *node_type;
    CUresult (*kernel_node)(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS_v2 *parameters);
    __typeof__(cuGraphMemcpyNodeGetParams) *copy_node;
    __typeof__(cuGraphMemsetNodeGetParams) *set_node;
} driver;

void access_start(void)
{
    void *library = getenv(SPOOL_ACCESS_VARIABLE) ? dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD) : NULL;
    if (!library)
        return;
    driver.function_parameter = dlsym(library, "cuFuncGetParamInfo");
    driver.kernel_parameter = dlsym(library, "cuKernelGetParamInfo");
    driver.function_name = dlsym(library, "cuFuncGetName");
    driver.kernel_name = dlsym(library, "cuKernelGetName");
    driver.nodes = dlsym(library, "cuGraphGetNodes");
    driver.node_type = dlsym(library, "cuGraphNodeGetType");
    driver.kernel_node = dlsym(library, "cuGraphKernelNodeGetParams_v2");
    driver.copy_node = dlsym(library, "cuGraphMemcpyNodeGetParams");
    driver.set_node = dlsym(library, "cuGraphMemsetNodeGetParams");
    // A driver that has the newest of them has them all.
    recording = driver.function_parameter;
    if (!recording)
        spool_warn(true, "accesses are not recorded: that needs a driver for CUDA 12.4 or later");
}

bool access_is_on(void)
{
    return recording;
}

void access_note_memory(uint64_t address, uint64_t size)
{
    if (!recording || (address + size) >> ADDRESS_BITS)
        return;
    for (uint64_t region = address >> REGION_BITS; region <= (address + size) >> REGION_BITS; region++)
        regions[region / 8] |= 1U << region % 8;
}

static bool could_point(uint64_t value)
{
    uint64_t region = value >> REGION_BITS;
    return !(value >> ADDRESS_BITS) && regions[region / 8] & 1U << region % 8;
}

// One piece of work, whose pointers are being recorded.
struct use {
    struct spool_event event;
    const char *call;
};

static void record(const struct use *use, uint64_t address, uint64_t size, size_t parameter)
{
    struct spool_event event = use->event;
    event.address = address;
    event.size = size;
    event.status = (int32_t)parameter;
    if (could_point(address) && (size || parameter))
        spool_event(&event, use->call, NULL);
}

static uint64_t word_at(const char *bytes, size_t at)
{
    uint64_t word;
    memcpy(&word, bytes + at, sizeof word);
    return word;
}

static bool looks_like_pointer(uint64_t word)
{
    return could_point(word) && (word % ALLOCATION_ALIGNMENT == 0 || !word_could_be_number(word));
}

// A struct that is all pointers is as good as pointers. In any other, a word may be padding or left over.
static void record_parameter(const struct use *use, const char *bytes, size_t size, size_t number)
{
    bool all_point = size > WORD && size % WORD == 0 && size <= ACCESS_SMALL_STRUCT;
    for (size_t at = 0; at + WORD <= size; at += WORD)
        all_point &= looks_like_pointer(word_at(bytes, at));
    for (size_t at = 0; at + WORD <= size; at += WORD)
        record(use, word_at(bytes, at), all_point ? 0 : size, number);
}

static void record_kernel(const struct use *use, const void *function, void *const *parameters,
                          void *const *extra)
{
    const char *packed = NULL;
    for (; !parameters && extra && *extra != CU_LAUNCH_PARAM_END; extra += 2)
        packed = *extra == CU_LAUNCH_PARAM_BUFFER_POINTER ? extra[1] : packed;
    if (!parameters && !packed)
        return;
    // A launch takes either sort of handle.
    size_t offset, size;
    __auto_type ask = driver.function_parameter(function, 0, &offset, &size) == CUDA_SUCCESS
                          ? driver.function_parameter
                          : driver.kernel_parameter;
    for (size_t i = 0; ask && ask(function, i, &offset, &size) == CUDA_SUCCESS; i++)
        record_parameter(use, parameters ? parameters[i] : packed + offset, size, i + 1);
}

static void record_range(const void *use, uint64_t address, uint64_t size)
{
    record(use, address, size, 0);
}

COLD void access_record_work(const CUpti_CallbackData *data, const struct spool_event *work)
{
    struct use use = {*work, data->functionName};
    use.event.record.type = EVENT_ACCESS;
    if (text_starts(use.call, "cuLaunchKernelEx")) {
        const cuLaunchKernelEx_params *launch = data->functionParams;
        record_kernel(&use, launch->f, launch->kernelParams, launch->extra);
    } else if (text_starts(use.call, "cuLaunch")) {
        const cuLaunchKernel_params *launch = data->functionParams;
        record_kernel(&use, launch->f, launch->kernelParams,
                      text_starts(use.call, "cuLaunchKernel") ? launch->extra : NULL);
    } else if (text_starts(use.call, "cuGraphLaunch")) {
        use.event.record.type = EVENT_GRAPH_LAUNCH;
        use.event.address = (uintptr_t)((const cuGraphLaunch_params *)data->functionParams)->hGraph;
        spool_event(&use.event, use.call, NULL);
    } else {
        copies_read_call(use.call, data->functionParams, (struct range_taker){record_range, &use});
    }
}

static void record_node(struct use use, CUgraphNode node)
{
    CUgraphNodeType type;
    CUDA_KERNEL_NODE_PARAMS_v2 kernel;
    CUDA_MEMCPY3D copy;
    CUDA_MEMSET_NODE_PARAMS set;
    if (driver.node_type(node, &type) != CUDA_SUCCESS)
        return;
    if (type == CU_GRAPH_NODE_TYPE_KERNEL && driver.kernel_node(node, &kernel) == CUDA_SUCCESS) {
        const void *function = kernel.func ? (const void *)kernel.func : kernel.kern;
        const char *name;
        if (driver.function_name(&name, function) == CUDA_SUCCESS ||
            driver.kernel_name(&name, function) == CUDA_SUCCESS)
            use.event.kernel = spool_name(name);
        record_kernel(&use, function, kernel.kernelParams, kernel.extra);
    } else if (type == CU_GRAPH_NODE_TYPE_MEMCPY && driver.copy_node(node, &copy) == CUDA_SUCCESS) {
        copies_read_3d(&copy, (struct range_taker){record_range, &use});
    } else if (type == CU_GRAPH_NODE_TYPE_MEMSET && driver.set_node(node, &set) == CUDA_SUCCESS) {
        copies_read_fill(&set, (struct range_taker){record_range, &use});
    }
}

// With no graph, it only forgets what the executable used before.
static void record_graph(struct use use, CUgraphExec executable, CUgraph graph)
{
    use.event.record.type = EVENT_GRAPH;
    use.event.address = (uintptr_t)executable;
    spool_event(&use.event, use.call, NULL);
    use.event.record.type = EVENT_CAPTURE;
    size_t count;
    if (!graph || driver.nodes(graph, NULL, &count) != CUDA_SUCCESS)
        return;
    CUgraphNode *nodes = calloc(count + 1, sizeof *nodes);
    if (!nodes || driver.nodes(graph, nodes, &count) != CUDA_SUCCESS)
        count = 0;
    for (size_t i = 0; i < count; i++)
        record_node(use, nodes[i]);
    free(nodes);
}

static uint64_t stream_in(const char *call, const void *stream)
{
    return !stream && text_ends(call, "_ptsz") ? (uintptr_t)CU_STREAM_PER_THREAD
           : stream == CU_STREAM_LEGACY        ? 0
                                               : (uintptr_t)stream;
}

// False where the call orders nothing.
static bool read_order(const char *name, void *const *words, struct spool_event *event)
{
    *event = (struct spool_event){.record.type = EVENT_ORDER, .stream = ORDER_ALL_STREAMS};
    if (text_starts(name, "cuStreamWaitEvent")) {
        event->stream = stream_in(name, words[0]);
        event->address = (uintptr_t)words[1];
        event->status = AWAITED_EVENT;
    } else if (text_starts(name, "cuEventSynchronize") || text_starts(name, "cuEventQuery")) {
        event->address = (uintptr_t)words[0];
        event->status = AWAITED_EVENT;
    } else if (text_starts(name, "cuStreamSynchronize") || text_starts(name, "cuStreamQuery")) {
        event->address = stream_in(name, words[0]);
        event->status = AWAITED_STREAM;
    } else if (text_starts(name, "cuEventRecord")) {
        *event = (struct spool_event){
            .record.type = EVENT_SIGNAL, .address = (uintptr_t)words[0], .stream = stream_in(name, words[1])};
    } else if (text_starts(name, "cuStreamCreate")) {
        const cuStreamCreate_params *made = (const void *)words;
        *event =
            (struct spool_event){.record.type = EVENT_NON_BLOCKING, .stream = (uintptr_t)*made->phStream};
        return made->Flags & CU_STREAM_NON_BLOCKING;
    } else if (text_starts(name, "cuGreenCtxStreamCreate")) {
        const cuGreenCtxStreamCreate_params *made = (const void *)words;
        *event =
            (struct spool_event){.record.type = EVENT_NON_BLOCKING, .stream = (uintptr_t)*made->phStream};
        return made->flags & CU_STREAM_NON_BLOCKING;
    } else {
        // A whole context's wait for an event is taken to order everything, so that it raises no false alarm.
        return text_starts(name, "cuCtxSynchronize") || text_starts(name, "cuMemcpyDtoH_") ||
               text_ends(name, "CtxWaitEvent");
    }
    return true;
}

COLD void access_follow(const CUpti_CallbackData *data)
{
    const char *name = data->functionName;
    void *const *words = data->functionParams;
    struct use use = {.call = name};
    if (read_order(name, words, &use.event)) {
        use.event.device = gpus_current();
        spool_event(&use.event, name, NULL);
        return;
    }
    bool made = text_starts(name, "cuGraphInstantiate"),
         edited = text_starts(name, "cuGraphExec") && text_has(name, "SetParams");
    if (!made && !edited && !text_starts(name, "cuGraphExecUpdate"))
        return;
    use.event = (struct spool_event){.device = gpus_current()};
    stacks_attach(&use.event);
    record_graph(use, made ? *(CUgraphExec *)words[0] : words[0], edited ? NULL : words[1]);
}
