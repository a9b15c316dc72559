// Snapshots, plain and packed.
#include "tests/fuzz/fuzz.h"
#include "trace/formats/snapshot/snapshot.h"

static bool parse(struct input *input, struct error *error)
{
    struct snapshot snapshot = {0};
    struct pickle_taker taker = snapshot_taker(&snapshot);
    struct pickle *pickle;
    bool loaded = pickle_load(input, &taker, &pickle, error);
    bool parsed = loaded && snapshot_parse(pickle_root(pickle), &snapshot, error);
    snapshot_free(&snapshot);
    if (loaded)
        pickle_free(pickle);
    return parsed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import(data, size, parse);
    return 0;
}
