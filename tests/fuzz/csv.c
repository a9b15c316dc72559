// RMM's logs.
#include "tests/fuzz/fuzz.h"
#include "trace/formats/rmm_log/rmm.h"

static bool parse(struct input *input, struct error *error)
{
    struct rmm_log log = {.csv.input = input};
    struct rmm_row row;
    bool ok = true;
    for (bool more = true; ok && more;)
        ok = rmm_read(&log, &row, &more, error);
    csv_free(&log.csv);
    return ok;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import(data, size, parse);
    return 0;
}
