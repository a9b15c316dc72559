#include "trace/recorder/adapters/table.h"

#include "lib/array.h"

extern const struct adapter pytorch_adapter, rmm_adapter, jax_adapter, tensorflow_adapter, pytest_adapter;

static const struct adapter *const adapters[] = {&pytorch_adapter, &rmm_adapter, &jax_adapter,
                                                 &tensorflow_adapter, &pytest_adapter};

// Unrolled, so that the compiler drops the null hooks and inlines the others.
#define EACH_WITH(hook)                                                                                      \
    _Pragma("GCC unroll 16") for (size_t i = 0; i < COUNT_OF(adapters); i++) if (adapters[i]->hook)

void adapters_on_cuda_start(void)
{
    EACH_WITH (on_cuda_start)
        adapters[i]->on_cuda_start();
}

void adapters_on_stray_memory(const struct native_stack *stack)
{
    EACH_WITH (on_stray_memory)
        adapters[i]->on_stray_memory(stack);
}

enum claim adapters_claim(enum kind kind, const struct native_stack *stack, enum framework_id *framework)
{
    EACH_WITH (claims) {
        enum claim claim = adapters[i]->claims(kind, stack);
        if (claim) {
            *framework = adapters[i]->framework;
            return claim;
        }
    }
    return CLAIM_NONE;
}

void adapters_on_stream_asked(uint64_t stream)
{
    EACH_WITH (on_stream_asked)
        adapters[i]->on_stream_asked(stream);
}

void adapters_locate(struct origin *origin)
{
    EACH_WITH (locate)
        adapters[i]->locate(origin);
}
