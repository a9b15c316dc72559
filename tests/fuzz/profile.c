// torch.profiler's Chrome traces.
#include "lib/containers.h"
#include "tests/fuzz/fuzz.h"
#include "trace/formats/profiler/profiler.h"

static bool parse(struct input *input, struct error *error)
{
    struct profile *profile = HEAP_NEW(struct profile);
    bool parsed = profile_read(input, profile, error);
    profile_free(profile);
    free(profile);
    return parsed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import(data, size, parse);
    return 0;
}
