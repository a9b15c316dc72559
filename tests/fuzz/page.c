// The pages of PyTorch's viewer, and the guess at every file's kind.
#include <stdlib.h>

#include "tests/fuzz/fuzz.h"
#include "trace/formats/import.h"
#include "trace/formats/snapshot/snapshot.h"

static bool parse(struct input *input, struct error *error)
{
    const struct importer *importer;
    if (!import_choose(input, "input", &importer, error) || importer != &snapshot_page_importer)
        return false;
    FILE *out = fopen("/dev/null", "we");
    if (!out)
        abort();
    bool parsed = page_extract(input, out, error);
    fclose(out);
    return parsed;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_import(data, size, parse);
    return 0;
}
