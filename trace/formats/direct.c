// Opens a file that is no plain trace, through a temporary trace that loses its name as soon as it is whole.
#include <stdlib.h>
#include <unistd.h>

#include "lib/cleanup_files.h"
#include "lib/heap.h"
#include "trace/formats/import.h"
#include "trace/store/temporary.h"

static bool convert(const struct importer *importer, struct input *input, const char *path, const char *copy,
                    struct error *error)
{
    if (!importer->import)
        return trace_unpack(input, path, copy, error);
    struct writer *writer;
    if (!import_input(importer, input, path, copy, &writer, error))
        return false;
    writer_close(writer);
    return true;
}

static bool open_copy(const struct importer *importer, struct input *input, const char *path,
                      struct trace **trace, struct error *error)
{
    char *folder;
    if (!temporary_folder(&folder, error))
        return FAIL_WITHIN(error, "%s", path);
    char *copy = heap_format("%s/trace.db", folder);
    cleanup_files_add(copy);
    bool ok = convert(importer, input, path, copy, error) && trace_open_copy(copy, path, trace, error);
    unlink(copy);
    cleanup_files_forget(copy);
    free(copy);
    temporary_folder_remove(folder);
    return ok;
}

bool import_open(struct input *input, const char *path, struct trace **trace, struct error *error)
{
    const struct importer *importer;
    bool ok = import_choose(input, path, &importer, error);
    bool in_place = ok && !importer->import && input_is_plain_file(input);
    ok = ok && (in_place || open_copy(importer, input, path, trace, error));
    // Closing any descriptor of a file drops SQLite's locks on it, so this comes first.
    input_close(input);
    return in_place ? trace_open(path, trace, error) : ok;
}
