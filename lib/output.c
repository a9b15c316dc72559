#include "lib/output.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/heap.h"

bool output_open(struct output *output, const char *path, struct error *error)
{
    struct stat status;
    bool special = lstat(path, &status) == 0 && !S_ISREG(status.st_mode);
    *output = (struct output){.path = path,
                              .draft = special ? NULL : heap_format("%s.%d.part", path, (int)getpid())};
    output->file = special ? fopen(path, "we") : fopen(output->draft, "wxe");
    if (output->file)
        return true;
    error_set_errno(error, "cannot write %s", path);
    free(output->draft);
    return false;
}

bool output_finish(struct output *output, struct error *error)
{
    bool written = !ferror(output->file);
    written &= fclose(output->file) == 0;
    bool ok = (written && (!output->draft || rename(output->draft, output->path) == 0)) ||
              FAIL_ERRNO(error, "cannot write %s", output->path);
    if (!ok && output->draft)
        unlink(output->draft);
    free(output->draft);
    return ok;
}

void output_abandon(struct output *output)
{
    fclose(output->file);
    if (output->draft)
        unlink(output->draft);
    free(output->draft);
}
