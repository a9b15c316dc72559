#include "trace/formats/import.h"

#include "lib/array.h"
#include "lib/files.h"
#include "lib/text.h"
#include "trace/collector/older_trace.h"
#include "trace/formats/other_files.h"

static const struct importer own_traces = {.files = "its own traces", .recognises = trace_recognises};

static const struct importer *const importers[] = {&own_traces, &snapshot_importer, &snapshot_page_importer,
                                                   &profiler_importer, &rmm_importer};

static const struct importer *importer_for(const uint8_t *start, size_t size)
{
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        if (importers[i]->recognises(start, size))
            return importers[i];
    return NULL;
}

bool import_knows_json(const uint8_t *start, size_t size)
{
    const struct other_file *other = other_file_of(start, size);
    return (other && other->advice) || profiler_importer.recognises(start, size);
}

static bool choose(struct input *input, const struct importer **chosen, struct error *error)
{
    const uint8_t *start;
    size_t size;
    if (!input_peek(input, &start, &size, error))
        return false;
    if (!size)
        return FAIL(error, "it is empty");
    const struct other_file *other = other_file_of(start, size);
    if (other && other->advice)
        return FAIL(error, "it is %s; %s", other->what, other->advice);
    *chosen = importer_for(start, size);
    // A log is known by a few common words, which a file of a known kind may have too.
    if (*chosen && !(other && *chosen == &rmm_importer))
        return true;
    char all[512] = "";
    for (size_t i = 0; i < COUNT_OF(importers); i++)
        text_append(all, sizeof all, "%s%s",
                    !i                            ? ""
                    : i + 1 < COUNT_OF(importers) ? ", "
                                                  : " and ",
                    importers[i]->files); // NOLINT(clang-analyzer-core.NullDereference): none is null
    return FAIL(error, "it is %s; gpumem takes %s, plain or packed with gzip, xz or zstd",
                other ? other->what : "not an SQLite file, a pickle or a log", all);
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
    return writer_commit(writer, error) && older_trace_make_way(writer_path(writer), error) &&
           writer_publish(writer, error);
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
    if (!older_trace_check(trace_path, error) || !input_open(path, &input, error))
        return false;
    const struct importer *importer;
    bool ok =
        import_choose(input, path, &importer, error) &&
        (importer->import || FAIL(error, "%s: it is an SQLite file; a gpumem trace needs no import", path)) &&
        import_input(importer, input, path, trace_path, writer, error);
    input_close(input);
    return ok;
}
