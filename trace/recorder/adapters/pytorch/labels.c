// We stand in for the functions that make a tensor, that save one for the backward pass, and that give a
// parameter its gradient. Their mangled names spell out their signatures, so a release that has changed one
// is left alone.
#include "trace/recorder/adapters/pytorch/labels.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/text.h"
#include "trace/recorder/adapters/pytorch/operations.h"
#include "trace/recorder/adapters/pytorch/tensors.h"
#include "trace/recorder/core/cache_slot.h"
#include "trace/recorder/core/hot.h"
#include "trace/recorder/core/modules.h"
#include "trace/recorder/walks/results.h"
#include "trace/recorder/walks/schedule.h"

#define EMPTY                                                                                                \
    "_ZN2at6detail13empty_genericEN3c108ArrayRefIlEEPNS1_9AllocatorENS1_14DispatchKeySetENS1_10ScalarTypeE"  \
    "St8optionalINS1_12MemoryFormatEE"
#define EMPTY_STRIDED                                                                                        \
    "_ZN2at6detail21empty_strided_genericEN3c108ArrayRefIlEES3_PNS1_9AllocatorENS1_14DispatchKeySetE"        \
    "NS1_10ScalarTypeE"
#define SAVE "_ZN5torch8autograd13SavedVariableC1ERKN2at6TensorEbb"
#define ACCUMULATE "_ZN5torch8autograd14AccumulateGrad5applyEOSt6vectorIN2at6TensorESaIS4_EE"

enum {
    SHAPE_SLOTS = 1 << 10,
    MOST_ELEMENT_BITS = 56, // PyTorch refuses more without a request
};

struct sizes {
    const int64_t *each;
    size_t count;
};

struct tensors {
    const void *const *first, *const *end;
};

static struct {
    void *(*empty)(void *result, struct sizes sizes, void *allocator, uint64_t keys, int8_t type,
                   uint64_t format);
    void *(*empty_strided)(void *result, struct sizes sizes, struct sizes strides, void *allocator,
                           uint64_t keys, int8_t type);
    void (*save)(void *self, const void *tensor, bool is_output, bool is_inplace_on_view);
    void *(*accumulate)(void *result, void *self, const struct tensors *gradients);
} torch;

static bool labelling;
static atomic_bool layout_tried; // so tensors are seen as they are made

static _Thread_local struct {
    spool_id shape; // of the tensor that is being made
    // Its request.
    uint64_t address, size;
    spool_id object;
} thread;

static COLD spool_id define_shape(struct sizes sizes, int8_t type)
{
    // By their numbers in ScalarType, which PyTorch's files store, so they stay.
    static const char *const types[] = {"uint8",
                                        "int8",
                                        "int16",
                                        "int32",
                                        "int64",
                                        "float16",
                                        "float32",
                                        "float64",
                                        "complex32",
                                        "complex64",
                                        "complex128",
                                        "bool",
                                        "qint8",
                                        "quint8",
                                        "qint32",
                                        "bfloat16",
                                        [23] = "float8_e5m2",
                                        "float8_e4m3fn",
                                        "float8_e5m2fnuz",
                                        "float8_e4m3fnuz",
                                        "uint16",
                                        "uint32",
                                        "uint64",
                                        [44] = "float8_e8m0fnu",
                                        "float4_e2m1fn_x2"};
    char text[512] = "[";
    for (size_t i = 0; i < sizes.count; i++)
        text_append(text, sizeof text - 1, "%s%" PRId64, i ? ", " : "", sizes.each[i]);
    text_append(text, sizeof text, "]");
    return spool_label_part(SPOOL_SHAPE, 0, text, (uint8_t)type < COUNT_OF(types) ? types[type] : NULL);
}

// 0 for a tensor that will make no request.
static spool_id shape_of(struct sizes sizes, int8_t type)
{
    static struct cache_slot latest[SHAPE_SLOTS];
    spool_id key = spool_mix(SPOOL_SHAPE, (uint8_t)type);
    uint64_t elements = 1;
    for (size_t i = 0; i < sizes.count; i++) {
        if (sizes.each[i] <= 0 || __builtin_mul_overflow(elements, sizes.each[i], &elements) ||
            elements >> MOST_ELEMENT_BITS)
            return 0;
        key = spool_mix(key, (uint64_t)sizes.each[i]);
    }
    struct cache_slot *slot = &latest[key % SHAPE_SLOTS];
    spool_id shape = cache_slot_get(slot, key);
    return shape ? shape : cache_slot_put(slot, key, define_shape(sizes, type));
}

static void begin_tensor(struct sizes sizes, int8_t type)
{
    thread.shape = shape_of(sizes, type);
    thread.address = 0;
}

static COLD void learn_layout(const void *tensor)
{
    if (!atomic_exchange(&layout_tried, true) && !tensors_learn_layout(tensor, thread.address, thread.size))
        spool_warn(
            false,
            "PyTorch's requests have few roles and no holders: gpumem cannot read this PyTorch's tensors");
}

// The allocator's lock is free here, so it is the place for a walk.
static void *end_tensor(void *tensor)
{
    thread.shape = 0;
    if (!thread.address)
        return tensor;
    if (!atomic_load_explicit(&layout_tried, memory_order_relaxed))
        learn_layout(tensor);
    if (walks_poll())
        request_relabel(thread.address, (struct spool_label){.module = module_of_object(thread.object)});
    return tensor;
}

static HOT void *on_empty(void *result, struct sizes sizes, void *allocator, uint64_t keys, int8_t type,
                          uint64_t format)
{
    begin_tensor(sizes, type);
    return end_tensor(torch.empty(result, sizes, allocator, keys, type, format));
}

static HOT void *on_empty_strided(void *result, struct sizes sizes, struct sizes strides, void *allocator,
                                  uint64_t keys, int8_t type)
{
    begin_tensor(sizes, type);
    return end_tensor(torch.empty_strided(result, sizes, strides, allocator, keys, type));
}

static void mark(const void *tensor, enum tensor_role role)
{
    uint64_t address = tensor_memory(tensor);
    if (address)
        spool_mark(address, role);
}

static HOT void on_save(void *self, const void *tensor, bool is_output, bool is_inplace_on_view)
{
    // Weights are saved too, and only a walk can tell them from activations.
    if (walks_are_on())
        mark(tensor, ROLE_ACTIVATION);
    torch.save(self, tensor, is_output, is_inplace_on_view);
}

static HOT void *on_accumulate(void *result, void *self, const struct tensors *gradients)
{
    if (gradients->first != gradients->end)
        mark(gradients->first, ROLE_GRADIENT);
    return torch.accumulate(result, self, gradients);
}

static void *function_of(const struct module *module, const char *name, const char *lost)
{
    void *function = module_symbol_like(module, name).address;
    if (!function)
        spool_warn(false, "PyTorch's requests have fewer labels: gpumem does not know how this PyTorch %s",
                   lost);
    return function;
}

bool labels_start(void)
{
    struct module cpu, cuda;
    if (getenv(SPOOL_NO_LABELS_VARIABLE) || !module_named("libtorch_cpu.so", &cpu) ||
        !module_named("libtorch_cuda.so", &cuda))
        return false;
    operations_start();
    torch.empty = function_of(&cpu, EMPTY, "makes tensors");
    torch.empty_strided = function_of(&cpu, EMPTY_STRIDED, "makes tensors");
    torch.save = function_of(&cpu, SAVE, "saves activations");
    torch.accumulate = function_of(&cpu, ACCUMULATE, "accumulates gradients");
    if (torch.empty && torch.empty_strided)
        module_redirect(&cuda,
                        (struct redirection[]){{EMPTY, on_empty}, {EMPTY_STRIDED, on_empty_strided}, {0}});
    if (torch.save && torch.accumulate)
        modules_redirect((struct redirection[]){{SAVE, on_save}, {ACCUMULATE, on_accumulate}, {0}});
    return labelling = true;
}

struct spool_label label_of_request(const struct origin *origin, uint64_t address, uint64_t size)
{
    if (!labelling)
        return (struct spool_label){0};
    struct spool_label label = {.module = module_of_object(origin->object),
                                .operation = operation_here(origin, layout_tried && !thread.shape),
                                .shape = thread.shape};
    thread.shape = 0;
    thread.address = address;
    thread.size = size;
    thread.object = origin->object;
    if (address)
        walks_notice_request((int64_t)size);
    return label;
}

void labels_notice_free(uint64_t address, uint64_t size)
{
    if (!labelling)
        return;
    walks_notice_request(-(int64_t)size);
    tensors_notice_free(address);
}
