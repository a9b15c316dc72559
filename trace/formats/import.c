#include "trace/formats/import.h"

#include <string.h>

#include "lib/array.h"
#include "lib/files.h"
#include "lib/text.h"

static const struct importer own_traces = {
    .one = "an SQLite file", .plural = "its own traces", .recognises = trace_recognises};

// The first row that knows a file's start decides. One with no importer is what people bring by mistake.
static const struct file_kind {
    const struct importer *importer;
    const char *magic, *advice;
    size_t offset;
    bool lists_importers;
} kinds[] = {
    {&own_traces},
    {.magic = "PK\3\4",
     "it is a zip archive, such as torch.save or a spreadsheet writes",
     .lists_importers = true},
    {.magic = "{", "it is JSON", .lists_importers = true},
    {.magic = "BZh", "it is packed with bzip2; unpack it first"},
    {.magic = "ustar", "it is a tar archive; take the file out of it first", .offset = 257},
    {.magic = "\x1f\x8b", "it is packed twice; unpack it first"},
    {.magic = "version https://git-lfs",
     "it is a Git LFS pointer; fetch the file itself with `git lfs pull`"},
    {&snapshot_importer},
    {&rmm_importer},
};

static bool knows(const struct file_kind *kind, const uint8_t *start, size_t size)
{
    if (kind->importer)
        return kind->importer->recognises(start, size);
    size_t length = strlen(kind->magic);
    return size >= kind->offset + length && !memcmp(start + kind->offset, kind->magic, length);
}

static bool refuse(const struct file_kind *kind, struct error *error)
{
    size_t left = 0;
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        left += kinds[i].importer != NULL;
    char any[256] = "", all[512] = "gpumem takes ";
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        if (!kinds[i].importer)
            continue;
        left--;
        text_append(any, sizeof any, "%s%s", kinds[i].importer->one, left > 1 ? ", " : left ? " or " : "");
        text_append(all, sizeof all, "%s%s", kinds[i].importer->plural,
                    left > 1 ? ", "
                    : left   ? " and "
                             : ", plain or packed with gzip, xz or zstd");
    }
    return !kind                   ? FAIL(error, "it is not %s: %s", any, all)
           : kind->lists_importers ? FAIL(error, "%s; %s", kind->advice, all)
                                   : FAIL(error, "%s", kind->advice);
}

static bool choose(struct input *input, const struct importer **chosen, struct error *error)
{
    const uint8_t *start;
    size_t size;
    if (!input_peek(input, &start, &size, error))
        return false;
    if (!size)
        return FAIL(error, "it is empty");
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (knows(&kinds[i], start, size))
            return (*chosen = kinds[i].importer) || refuse(&kinds[i], error);
    return refuse(NULL, error);
}

bool import_choose(struct input *input, const char *path, const struct importer **chosen, struct error *error)
{
    return choose(input, chosen, error) || FAIL_WITHIN(error, "%s", path);
}

static bool convert(const struct importer *importer, struct input *input, const char *path,
                    struct writer *writer, struct error *error)
{
    struct catalog *catalog = writer_catalog(writer);
    catalog->run.source = importer->name;
    catalog->run.command = catalog_text(catalog, path_name(path));
    if (!importer->import(input, writer, error))
        return FAIL_WITHIN(error, "%s", path);
    catalog->run.finished = true;
    return writer_commit(writer, error) && writer_publish(writer, error);
}

bool import_input(const struct importer *importer, struct input *input, const char *path,
                  const char *trace_path, struct writer **writer, struct error *error)
{
    if (!writer_create(trace_path, writer, error))
        return false;
    if (convert(importer, input, path, *writer, error))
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
    const struct importer *importer;
    bool ok =
        import_choose(input, path, &importer, error) &&
        (importer->import || FAIL(error, "%s: it is an SQLite file; a gpumem trace needs no import", path)) &&
        import_input(importer, input, path, trace_path, writer, error);
    input_close(input);
    return ok;
}
