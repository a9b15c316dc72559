// Sizes as users write them. One that is taken must come back from its own text, to the digits shown.
#include "lib/size.h"

#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    char *text = strndup((const char *)data, size);
    uint64_t bytes, again;
    struct error error;
    if (size_parse(text, &bytes, &error)) {
        // No option takes the units above TiB.
        bool comes_back =
            bytes >= 1024 * KIB * GIB || (size_parse(size_text(bytes).text, &again, &error) &&
                                          MAX(bytes, again) - MIN(bytes, again) <= bytes / 190 + 1);
        if (bytes > SIZE_LARGEST || !comes_back)
            abort();
    }
    free(text);
    return 0;
}
