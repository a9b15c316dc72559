// A trace has one pool for all of a GPU's stream-ordered ones. Only CUDA.jl is known to make just one, so
// that its maximum is the whole program's.
#include "trace/recorder/driver/pool_limit.h"

#include "trace/model/frameworks.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/stacks/julia.h"

void pool_limit_record(const cuMemPoolCreate_params *call)
{
#if CUDA_VERSION >= 12020
    const CUmemPoolProps *pool = call->poolProps;
    if (julia_release() && pool->maxSize && pool->location.type == CU_MEM_LOCATION_TYPE_DEVICE)
        spool_event(&(struct spool_event){.record.type = EVENT_LIMIT,
                                          .device = (int16_t)pool->location.id,
                                          .pool = FRAMEWORK_JULIA,
                                          .size = pool->maxSize},
                    NULL, NULL);
#endif
}
