// Opens a file that is no plain trace, through a temporary trace that loses its name as soon as it is whole.
#include <stdlib.h>
#include <unistd.h>

#include "lib/cleanup_files.h"
#include "lib/heap.h"
#include "trace/formats/import.h"
#include "trace/store/temporary.h"

static bool convert(struct input *input, const char *path, const char *copy, struct error *error)
{
    struct writer *writer;
    if (!import_input(input, path, copy, &writer, error))
        return false;
    writer_close(writer);
    return true;
}

static bool open_copy(struct input *input, const char *path, bool is_trace, struct trace **trace,
                      struct error *error)
{
    char *folder;
    if (!temporary_folder(&folder, error))
        return FAIL_WITHIN(error, "%s", path);
    char *copy = heap_format("%s/trace.db", folder);
    cleanup_files_add(copy);
    bool ok = (is_trace ? trace_unpack(input, path, copy, error) : convert(input, path, copy, error)) &&
              trace_open_copy(copy, path, trace, error);
    unlink(copy);
    cleanup_files_forget(copy);
    free(copy);
    temporary_folder_remove(folder);
    return ok;
}

bool import_open(struct input *input, const char *path, struct trace **trace, struct error *error)
{
    const uint8_t *start;
    size_t size;
    bool ok = input_peek(input, &start, &size, error) || FAIL_WITHIN(error, "%s", path);
    bool is_trace = ok && trace_recognises(start, size), in_place = is_trace && input_is_plain_file(input);
    ok = ok && (in_place || open_copy(input, path, is_trace, trace, error));
    // Closing any descriptor of a file drops SQLite's locks on it, so this comes first.
    input_close(input);
    return in_place ? trace_open(path, trace, error) : ok;
}
