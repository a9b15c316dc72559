// Trims a finished trace in place, to each size in turn, as `record --max-size` would have.
#include <stdio.h>

#include "trace/trim/trim.h"

int main(int count, char **arguments)
{
    struct error error;
    struct writer *writer;
    bool ok = writer_resume(arguments[1], NULL, NULL, &writer, &error);
    for (int i = 2; ok && i < count; i++)
        ok = trim_to_fit(writer, &(struct trim_budget){strtoull(arguments[i], NULL, 10)}, false, &error);
    writer_close(writer);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    return !ok;
}
