#include "trace/recorder/adapters/pytorch/fallback.h"

#include <stdlib.h>

#include "trace/recorder/pools.h"

#define REPORT_USAGE "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
#define REPORT_FAILURE "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE"

struct device {
    int8_t type, index;
};

struct stream {
    uint64_t device, id;
};

static struct {
    void (*report_usage)(uint64_t address, int64_t change, size_t in_use, size_t reserved,
                         struct device device);
    void (*report_failure)(int64_t size, size_t in_use, size_t reserved, struct device device);
    struct stream (*current_stream)(int8_t device);
    uint64_t (*raw_stream)(const struct stream *stream);
} torch;

static void record(enum event_type type, struct device device, uint64_t address, int64_t size)
{
    struct pool_request request = {FRAMEWORK_PYTORCH, device.index, address, (uint64_t)size};
    if (type != EVENT_COMPLETE) {
        struct stream stream = torch.current_stream(device.index);
        request.stream = torch.raw_stream(&stream);
    }
    pool_record_request(type, request);
}

static void on_usage(uint64_t address, int64_t change, size_t in_use, size_t reserved, struct device device)
{
    record(change > 0 ? EVENT_ALLOCATE : EVENT_COMPLETE, device, address, llabs(change));
    torch.report_usage(address, change, in_use, reserved, device);
}

static void on_failure(int64_t size, size_t in_use, size_t reserved, struct device device)
{
    record(EVENT_FAILURE, device, 0, size);
    torch.report_failure(size, in_use, reserved, device);
}

bool pytorch_fallback_start(const struct module *c10_cuda)
{
    struct module c10;
    if (!module_named("libc10.so", &c10))
        return false;
    torch.report_usage = module_symbol(&c10, REPORT_USAGE).address;
    torch.report_failure = module_symbol(&c10, REPORT_FAILURE).address;
    torch.current_stream = module_symbol(c10_cuda, "_ZN3c104cuda20getCurrentCUDAStreamEa").address;
    torch.raw_stream = module_symbol(c10_cuda, "_ZNK3c104cuda10CUDAStream6streamEv").address;
    if (!torch.report_usage || !torch.report_failure || !torch.current_stream || !torch.raw_stream ||
        !module_symbol(c10_cuda, REPORT_USAGE).name)
        return false;
    // The allocator has read this by now, or will before its first request.
    const char *settings = getenv("PYTORCH_CUDA_ALLOC_CONF");
    if (settings)
        pool_record_settings(FRAMEWORK_PYTORCH, SPOOL_NO_DEVICE, settings);
    module_redirect(c10_cuda,
                    (struct redirection[]){{REPORT_USAGE, on_usage}, {REPORT_FAILURE, on_failure}, {0}});
    return true;
}
