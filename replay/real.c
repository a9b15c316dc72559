#include "replay/real.h"

#include <string.h>

#include "replay/isolate.h"

// A replay can fill a GPU, so one that we choose must be idle.
static bool find_idle_gpu(uint64_t needed, struct gpu_state *gpu, struct backend **backend,
                          struct error *error)
{
    int count;
    if (!backend_cuda_count(&count, error))
        return false;
    error_set(error, FAULT_MACHINE, "no GPU is idle");
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (!backend_cuda_open(ordinal, true, gpu, backend, error) || !*backend)
            continue;
        if (gpu->free_bytes >= needed)
            return true;
        error_set(error, FAULT_MACHINE, "the replay needs %s, and GPU %d has %s free", size_text(needed).text,
                  ordinal, size_text(gpu->free_bytes).text);
        (*backend)->close(*backend);
    }
    return false;
}

static bool run(struct trace *trace, const struct replay_options *options, struct replay *replay,
                struct error *error)
{
    struct backend *backend;
    struct gpu_state gpu;
    if (options->device == DEVICE_AUTO
            ? !find_idle_gpu(replay->result.peak.reserved, &gpu, &backend, error)
            : !backend_cuda_open(options->cuda_ordinal, false, &gpu, &backend, error))
        return false;
    replay->on_gpu = true;
    memcpy(replay->gpu_name, gpu.name, sizeof replay->gpu_name);
    bool ok = engine_run(trace, &replay->spec, backend, replay->placement, &replay->result, error);
    backend->close(backend);
    return ok;
}

bool real_replay(struct trace *trace, const struct replay_options *options, struct replay *replay,
                 struct error *error)
{
    return replay_isolated(run, trace, options, replay, error);
}
