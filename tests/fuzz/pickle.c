// Snapshots, plain and packed.
#include "tests/fuzz/fuzz.h"
#include "trace/formats/snapshot/snapshot.h"

static bool parse(struct input *input, struct error *error)
{
    struct snapshot_file file = {0};
    bool parsed = snapshot_file_read(input, &file, error);
    snapshot_free(&file.snapshot);
    return parsed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import(data, size, parse);
    return 0;
}
