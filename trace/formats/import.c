#include "trace/formats/import.h"

#include <string.h>

#include "lib/array.h"
#include "lib/files.h"
#include "lib/text.h"

static const struct importer *const importers[] = {&snapshot_importer, &rmm_importer};

#define TAKEN                                                                                                \
    "gpumem takes its own traces, PyTorch memory snapshots (pickles) and RMM logs (CSV), plain or packed with gzip, xz or zstd"

// What people bring by mistake.
static const struct {
    const char *magic, *advice;
    size_t offset;
} mistakes[] = {
    {"PK\3\4", "it is a zip archive, such as torch.save or a spreadsheet writes; " TAKEN},
    {"{", "it is JSON; " TAKEN},
    {"BZh", "it is packed with bzip2; unpack it first"},
    {"ustar", "it is a tar archive; take the file out of it first", 257},
    {"\x1f\x8b", "it is packed twice; unpack it first"},
    {"version https://git-lfs", "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"},
};

static bool choose(struct input *input, const struct importer **chosen, struct error *error)
{
    const uint8_t *start;
    size_t size;
    if (!input_peek(input, &start, &size, error))
        return false;
    if (!size)
        return FAIL(error, "it is empty");
    if (trace_recognises(start, size))
        return FAIL(error, "it is an SQLite file; a gpumem trace needs no import");
    for (size_t i = 0; i < COUNT_OF(mistakes); i++)
        if (size >= mistakes[i].offset + strlen(mistakes[i].magic) &&
            !memcmp(start + mistakes[i].offset, mistakes[i].magic, strlen(mistakes[i].magic)))
            return FAIL(error, "%s", mistakes[i].advice);
    for (size_t i = 0; i < COUNT_OF(importers); i++) {
        *chosen = importers[i];
        if (importers[i]->recognises(start, size))
            return true;
    }
    return FAIL(error, "it is not an SQLite file, a pickle or a log: " TAKEN);
}

static bool convert(struct input *input, const char *path, struct writer *writer, struct error *error)
{
    const struct importer *importer;
    struct catalog *catalog = writer_catalog(writer);
    if (!choose(input, &importer, error))
        return FAIL_WITHIN(error, "%s", path);
    catalog->run.source = importer->name;
    catalog->run.command = catalog_text(catalog, path_name(path));
    if (!importer->import(input, writer, error))
        return FAIL_WITHIN(error, "%s", path);
    catalog->run.finished = true;
    return writer_commit(writer, error) && writer_publish(writer, error);
}

bool import_input(struct input *input, const char *path, const char *trace_path, struct writer **writer,
                  struct error *error)
{
    if (!writer_create(trace_path, writer, error))
        return false;
    if (convert(input, path, *writer, error))
        return true;
    writer_close(*writer);
    return false;
}

bool import_file(const char *path, const char *trace_path, struct writer **writer, struct error *error)
{
    if (file_same(path, trace_path))
        return FAIL(error, "%s would be both the input and the trace: choose another name with -o", path);
    struct input *input;
    if (!input_open(path, &input, error))
        return false;
    bool ok = import_input(input, path, trace_path, writer, error);
    input_close(input);
    return ok;
}
