// Finds the table in a log, and reads its rows.
#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/rmm_log/rmm.h"

#define HEADER "Thread,Time,Action,Pointer,Size,Stream"
// A spreadsheet can leave a million rows of bare separators.
#define LONGEST_GAP (16 * MIB)
enum {
    NAMES_IN_A_HEADER = 3,
    MOST_TITLE_LINES = 100,
};

static const char *const column_names[] = {"Thread", "Time", "Action", "Pointer", "Size", "Stream"};

// This is lenient, so that the reader gets to say what is wrong with a log, and where.
bool rmm_recognises(const uint8_t *start, size_t size)
{
    char text[16384];
    size_t length = 0;
    for (size_t i = 0; i < MIN(size, sizeof text - 1); i++)
        if (start[i])
            text[length++] = (char)tolower(start[i]);
    text[length] = '\0';
    int names = 0;
    for (size_t i = 0; i < COLUMN_COUNT; i++)
        names += strcasestr(text, column_names[i]) != NULL;
    return names >= COLUMN_COUNT - 2 || (text_has(text, "action") && text_has(text, "pointer")) ||
           ((text_has(text, "allocate") || text_has(text, "free")) && text_has(text, "0x"));
}

static enum column column_named(const char *name)
{
    enum column column = 0;
    while (column < COLUMN_COUNT && strcasecmp(name, column_names[column]) != 0)
        column++;
    return column;
}

static bool is_header(const struct csv *csv)
{
    int names = 0;
    FOR_EACH (field, csv->fields)
        names += column_named(*field) != COLUMN_COUNT;
    return names >= NAMES_IN_A_HEADER;
}

static bool take_header(struct rmm_log *log, struct error *error)
{
    log->width = arrlen(log->csv.fields);
    for (int i = 0; i < log->width; i++) {
        enum column column = column_named(log->csv.fields[i]);
        if (column != COLUMN_COUNT && log->fields[column])
            return FAIL(error, "the header has two columns named %s", column_names[column]);
        if (column != COLUMN_COUNT)
            log->fields[column] = i + 1;
    }
    for (enum column column = COLUMN_ACTION; column <= COLUMN_SIZE; column++)
        if (!log->fields[column])
            return FAIL(error, "the header has no %s column; RMM writes " HEADER, column_names[column]);
    if (!log->fields[COLUMN_STREAM])
        rmm_remark(log, REMARK_NO_STREAMS);
    return true;
}

// The tail of a log has lost its header, so its columns are RMM's own.
static bool starts_bare(struct rmm_log *log)
{
    enum event_type type;
    struct error unused;
    if (arrlen(log->csv.fields) != COLUMN_COUNT || !*log->csv.fields[COLUMN_THREAD] ||
        !field_action(log->csv.fields[COLUMN_ACTION], &type, &unused))
        return false;
    for (log->width = 0; log->width < COLUMN_COUNT; log->width++)
        log->fields[log->width] = (int)log->width + 1;
    rmm_remark(log, REMARK_NO_HEADER);
    return true;
}

// Until the table starts, a line is a title.
static bool find_table(struct rmm_log *log, bool *is_row, struct error *error)
{
    *is_row = false;
    for (const char *separator = ",;\t|"; *separator; separator++) {
        if (csv_split(&log->csv, *separator) && (is_header(&log->csv) || (*is_row = starts_bare(log)))) {
            log->separator = *separator;
            log->grouping = *separator == ',' ? ',' : '\0';
            return *is_row || take_header(log, error);
        }
    }
    return log->csv.line_number < MOST_TITLE_LINES || FAIL(error, "there is still no header " HEADER);
}

static bool read_field(struct rmm_log *log, enum column column, const char *text, struct rmm_row *row,
                       struct error *error)
{
    uint64_t thread;
    bool rounded;
    switch (column) {
    case COLUMN_THREAD:
        if (!field_number(log, text, &thread, &rounded, error))
            return false;
        row->thread = (int32_t)(thread % INT32_MAX);
        return true;
    case COLUMN_TIME:
        return field_time(log, text, error);
    case COLUMN_ACTION:
        return field_action(text, &row->type, error);
    case COLUMN_POINTER:
        return row->type == EVENT_FAILURE || field_handle(log, text, &row->address, error);
    case COLUMN_SIZE:
        if (!field_number(log, text, &row->size, &rounded, error))
            return false;
        if (rounded)
            rmm_remark(log, REMARK_ROUNDED);
        return row->size <= SIZE_LARGEST || row->type == EVENT_FAILURE || FAIL(error, "it is too large");
    default:
        return field_handle(log, text, &row->stream, error);
    }
}

static bool read_row(struct rmm_log *log, struct rmm_row *row, struct error *error)
{
    char **fields = log->csv.fields;
    if (arrlen(fields) > log->width)
        return FAIL(error, "it has %td fields, and the table has %td columns", arrlen(fields), log->width);
    *row = (struct rmm_row){0};
    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        if (!log->fields[column])
            continue;
        const char *text = log->fields[column] <= arrlen(fields) ? fields[log->fields[column] - 1] : "";
        if (!read_field(log, column, text, row, error))
            return *text ? FAIL_WITHIN(error, "%s '%.60s'", column_names[column], text)
                         : FAIL(error, "it has no %s", column_names[column]);
    }
    row->time_us = log->time_us;
    return true;
}

static bool take_line(struct rmm_log *log, struct rmm_row *row, bool *is_row, struct error *error)
{
    struct csv *csv = &log->csv;
    if (!log->separator)
        return find_table(log, is_row, error) && (!*is_row || read_row(log, row, error));
    bool closed = csv_split(csv, log->separator) || FAIL(error, "a quote is not closed");
    *is_row = closed && arrlen(csv->fields) && read_row(log, row, error);
    if (*is_row || !arrlen(csv->fields) || text_starts(csv->line, "# ") || text_starts(csv->line, "```"))
        return true;
    if (is_header(csv))
        return FAIL(error, "a second header, so another log starts here; import each by itself");
    // RMM buffers its log, so a job that was killed leaves part of a row.
    bool torn = csv->unfinished && log->rows &&
                (arrlen(csv->fields) < log->width || !closed || !strcasecmp(arrlast(csv->fields), "0x"));
    if (torn)
        rmm_remark(log, REMARK_TORN);
    return torn;
}

bool rmm_read(struct rmm_log *log, struct rmm_row *row, bool *more, struct error *error)
{
    struct csv *csv = &log->csv;
    for (bool is_row = false; !is_row;) {
        if (!csv_read_line(csv, more, error))
            return false;
        if (!*more)
            return log->rows ||
                   FAIL(error,
                        log->separator
                            ? "the log has a header and no rows; RMM writes them when it is flushed or closed"
                            : "it is no RMM log: no line is the header " HEADER);
        if (!take_line(log, row, &is_row, error))
            return FAIL_WITHIN(error, "line %" PRIu64, csv->line_number);
        if (input_offset(csv->input) - log->last_offset > LONGEST_GAP)
            return FAIL(error, "line %" PRIu64 ": there has been no row for %s", csv->line_number,
                        size_text(LONGEST_GAP).text);
    }
    log->rows++;
    log->last_offset = input_offset(csv->input);
    return true;
}
