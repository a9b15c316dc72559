// Only a free shows that a block was live before the log started, and a trace starts with those blocks. So a
// first pass checks the rows and finds them, and a second writes the rows from a temporary file.
#include "trace/formats/rmm_log/rmm.h"

#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/formats/import.h"
#include "trace/store/temporary.h"

enum {
    PROCESS = 1,
    // Freed blocks are remembered only to catch a second free.
    MOST_FREED_BLOCKS = 1 << 18,
    // The times keep a real log from packing nearly so well.
    MOST_EXPANSION = 50,
};

struct block {
    uint64_t key; // its address
    uint64_t size, line;
    bool freed;
};

struct survey {
    struct rmm_log log;
    FILE *rows;
    struct block *blocks;
    size_t freed_blocks;
    uint64_t live_bytes;
    struct rmm_row *older; // the frees of blocks from before the log
};

static bool check_allocation(struct survey *survey, const struct rmm_row *row, struct error *error)
{
    const struct block *block = hmgetp_null(survey->blocks, row->address);
    if (block && !block->freed)
        return FAIL(error,
                    "0x%" PRIx64 " is allocated again, with no free since line %" PRIu64
                    ": rows are missing or out of order, or come from several processes",
                    row->address, block->line);
    survey->freed_blocks -= block != NULL;
    survey->live_bytes += row->size;
    hmputs(survey->blocks, ((struct block){row->address, row->size, survey->log.csv.line_number}));
    return true;
}

static bool check_free(struct survey *survey, const struct rmm_row *row, struct error *error)
{
    const struct block *block = hmgetp_null(survey->blocks, row->address);
    if (block && block->freed)
        return FAIL(error,
                    "0x%" PRIx64 " is freed again, with no allocation since line %" PRIu64
                    ": rows are missing or out of order, or the program freed it twice",
                    row->address, block->line);
    if (!block) {
        rmm_remark(&survey->log, REMARK_MID_RUN);
        arrput(survey->older, *row);
    } else if (block->size != row->size) {
        rmm_remark(&survey->log, REMARK_OTHER_SIZE);
    }
    // An older block adds to every earlier moment, so this stays a bound on them all.
    survey->live_bytes += block ? -block->size : row->size;
    if (survey->freed_blocks == MOST_FREED_BLOCKS) {
        (void)hmdel(survey->blocks, row->address);
        return true;
    }
    survey->freed_blocks++;
    hmputs(survey->blocks, ((struct block){row->address, 0, survey->log.csv.line_number, true}));
    return true;
}

static bool check_row(struct survey *survey, const struct rmm_row *row, struct error *error)
{
    if (row->type == EVENT_FAILURE) {
        rmm_remark(&survey->log, REMARK_FAILURE);
        return true;
    }
    if (!row->address)
        return row->type == EVENT_FREE || !row->size ||
               FAIL(error,
                    "%s was allocated at a null pointer; if that failed, its action is 'allocate failure'",
                    size_text(row->size).text);
    return (row->type == EVENT_FREE ? check_free : check_allocation)(survey, row, error) &&
           (survey->live_bytes <= SIZE_LARGEST || FAIL(error, "more is live than any memory holds"));
}

static bool survey_rows(struct survey *survey, struct error *error)
{
    for (;;) {
        struct rmm_row row;
        bool more;
        if (!rmm_read(&survey->log, &row, &more, error))
            return false;
        if (more && !check_row(survey, &row, error))
            return FAIL_WITHIN(error, "line %" PRIu64, survey->log.csv.line_number);
        // A request for no bytes gets a null pointer, and takes no memory.
        if (more && !row.address && row.type != EVENT_FAILURE)
            continue;
        if (more ? fwrite(&row, sizeof row, 1, survey->rows) != 1 : fseek(survey->rows, 0, SEEK_SET) != 0)
            return FAIL_ERRNO(error, "cannot write a temporary file");
        if (!more)
            return true;
    }
}

static void write_notes(const struct rmm_log *log, struct writer *writer)
{
    static const char *const remarks[REMARK_COUNT] = {
        [REMARK_NO_HEADER] = "the rows start with no header, so the columns were taken to be in RMM's order",
        [REMARK_NO_STREAMS] = "the header has no Stream column, so all requests count as on one stream",
        [REMARK_ROUNDED] = "the size has an exponent, so a spreadsheet may have rounded it and others",
        [REMARK_NO_HOURS] = "the time has no hours, so no gap between rows was taken to be an hour or more",
        [REMARK_TIME_WENT_BACK] = "the time goes back; the rows were taken in the order of the file",
        [REMARK_OTHER_SIZE] = "the free gives another size than its allocation, whose size was kept",
        [REMARK_FAILURE] = "the first failed request; a log does not say how much memory there was",
        [REMARK_MID_RUN] =
            "a block from before the log is freed, so the log starts mid-run; such blocks count from its start, but older ones that were never freed do not show",
        [REMARK_TORN] = "the last row is cut short and was left out, so the log's end is missing",
    };
    writer_note(
        writer, PROCESS, false,
        "an RMM log shows requests and not the resource that served them, so the reserved bytes are unknown; a replay says what each pool would reserve");
    for (enum remark remark = 0; remark < REMARK_COUNT; remark++)
        if (log->remarks[remark])
            writer_note(writer, PROCESS, remark == REMARK_TORN, "line %" PRIu64 ": %s", log->remarks[remark],
                        remarks[remark]);
}

struct conversion {
    struct writer *writer;
    struct site site;
    struct {
        int32_t key; // a thread
        uint64_t value;
    } * failed_sizes;
};

static void write_row(struct conversion *conversion, const struct rmm_row *row)
{
    struct writer *writer = conversion->writer;
    conversion->site.thread = row->thread;
    conversion->site.stream = row->stream;
    row_id site = writer_site(writer, conversion->site);
    struct address_key place = {.address = row->address, .process = PROCESS};
    if (row->type == EVENT_FREE) {
        writer_release(writer, place, site, row->time_us);
    } else if (row->type == EVENT_FAILURE) {
        hmput(conversion->failed_sizes, row->thread, row->size);
        writer_event(writer, site,
                     (struct event){.type = EVENT_FAILURE,
                                    .time_us = row->time_us,
                                    .size = row->size,
                                    .free_bytes = UNKNOWN_BYTES});
    } else {
        // A program that spills frees other blocks, and asks for the same size again.
        if (conversion->failed_sizes && hmget(conversion->failed_sizes, row->thread) == row->size)
            writer_overcome(writer, site);
        writer_allocate(writer, place, site, row->time_us, row->size);
    }
}

static int by_address(const void *a, const void *b)
{
    return COMPARE(((const struct rmm_row *)a)->address, ((const struct rmm_row *)b)->address);
}

// RMM's Python package names each device's log NAME.devN.csv.
static int device_of(const char *name)
{
    const char *mark = strstr(name, ".dev");
    unsigned long device = mark ? strtoul(mark + strlen(".dev"), NULL, 10) : 0;
    return device < 256 ? (int)device : 0;
}

static bool write_rows(struct survey *survey, struct writer *writer, struct error *error)
{
    struct catalog *catalog = writer_catalog(writer);
    arrput(catalog->processes, (struct process){.rank = -1});
    write_notes(&survey->log, writer);
    row_id gpu = writer_gpu(writer, PROCESS, device_of(catalog->run.command));
    struct conversion conversion = {writer,
                                    {.process = PROCESS,
                                     .gpu = gpu,
                                     .pool = writer_pool(writer, gpu, FRAMEWORK_RMM),
                                     .kind = KIND_REQUEST,
                                     .restored = true}};
    ARRAY_SORT(survey->older, by_address);
    FOR_EACH (older, survey->older)
        write_row(&conversion, &(struct rmm_row){.type = EVENT_ALLOCATE,
                                                 .address = older->address,
                                                 .size = older->size,
                                                 .stream = older->stream});
    conversion.site.restored = false;
    bool ok = true;
    for (struct rmm_row row; ok && fread(&row, sizeof row, 1, survey->rows) == 1;) {
        write_row(&conversion, &row);
        ok = !writer_full(writer) || writer_commit(writer, error);
    }
    hmfree(conversion.failed_sizes);
    return ok && (!ferror(survey->rows) || FAIL_ERRNO(error, "cannot read a temporary file"));
}

static bool import(struct input *input, struct writer *writer, struct error *error)
{
    input_limit_expansion(input, MOST_EXPANSION);
    struct survey survey = {.log.csv.input = input};
    if (!temporary_file(&survey.rows, error))
        return false;
    bool ok = survey_rows(&survey, error);
    hmfree(survey.blocks);
    ok = ok && write_rows(&survey, writer, error);
    fclose(survey.rows);
    arrfree(survey.older);
    csv_free(&survey.log.csv);
    return ok;
}

const struct importer rmm_importer = {
    .name = "rmm-log",
    .files = "RMM logs (CSV)",
    .recognises = rmm_recognises,
    .import = import,
};
