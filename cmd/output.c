#include "cmd/output.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/cleanup_files.h"
#include "lib/heap.h"
#include "lib/text.h"

// The regular file that the path leads to or will make, so that a link to it stays a link. Null for all else.
static char *target_of(const char *path)
{
    static const char *const descriptors[] = {"/dev/std", "/dev/fd/", "/proc/", NULL};
    struct stat status;
    if (lstat(path, &status) != 0 || S_ISREG(status.st_mode))
        return heap_copy(path);
    bool linked = !text_starts_any(path, descriptors) && stat(path, &status) == 0 && S_ISREG(status.st_mode);
    return linked ? realpath(path, NULL) : NULL;
}

static void release(struct output *output)
{
    if (output->draft)
        cleanup_files_forget(output->draft);
    free(output->draft);
    free(output->target);
}

bool output_open(struct output *output, const char *path, struct error *error)
{
    *output = (struct output){.path = path, .target = target_of(path)};
    if (output->target) {
        output->draft = heap_format("%s.%d.part", output->target, (int)getpid());
        cleanup_files_add(output->draft);
    }
    output->file = output->draft ? fopen(output->draft, "wxe") : fopen(path, "we");
    if (output->file)
        return true;
    error_set_errno(error, "cannot write %s", path);
    release(output);
    return false;
}

bool output_finish(struct output *output, struct error *error)
{
    bool written = !ferror(output->file);
    written &= fclose(output->file) == 0;
    bool ok = (written && (!output->draft || rename(output->draft, output->target) == 0)) ||
              FAIL_ERRNO(error, "cannot write %s", output->path);
    if (!ok && output->draft)
        unlink(output->draft);
    release(output);
    return ok;
}

void output_abandon(struct output *output)
{
    fclose(output->file);
    if (output->draft)
        unlink(output->draft);
    release(output);
}
