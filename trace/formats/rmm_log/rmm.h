// RMM's logging adaptor writes a row for each request, free and failure, and nothing about the resource
// beneath it.
#pragma once

#include "trace/formats/rmm_log/csv.h"
#include "trace/store/writer.h"

struct rmm_row {
    int64_t time_us; // from the first row
    uint64_t address, size, stream;
    int32_t thread;
    enum event_type type; // allocate, free or failure
};

enum column {
    COLUMN_THREAD,
    COLUMN_TIME,
    COLUMN_ACTION,
    COLUMN_POINTER,
    COLUMN_SIZE,
    COLUMN_STREAM,
    COLUMN_COUNT,
};

// What the import goes on from and tells the user of, each at its first line.
enum remark {
    REMARK_NO_HEADER,
    REMARK_NO_STREAMS,
    REMARK_ROUNDED,
    REMARK_NO_HOURS,
    REMARK_TIME_WENT_BACK,
    REMARK_OTHER_SIZE,
    REMARK_FAILURE,
    REMARK_MID_RUN,
    REMARK_TORN,
    REMARK_COUNT,
};

struct rmm_log {
    struct csv csv;
    char separator;             // 0 until the table starts
    char grouping;              // what is known to stand between thousands
    int fields[COLUMN_COUNT];   // of each column, from 1; 0 where it is missing
    ptrdiff_t width;            // the most fields that a row may have
    uint64_t rows, last_offset; // of the rows so far
    int64_t clock_us, time_us;  // the latest time, as written and from the first row
    uint64_t remarks[REMARK_COUNT];
};

bool rmm_recognises(const uint8_t *start, size_t size);

// At the end of the log, *more is false.
CHECKED bool rmm_read(struct rmm_log *log, struct rmm_row *row, bool *more, struct error *error);

static inline void rmm_remark(struct rmm_log *log, enum remark remark)
{
    if (!log->remarks[remark])
        log->remarks[remark] = log->csv.line_number;
}

// Each reads one field, and says in its error only what is wrong with it.
CHECKED bool field_action(const char *text, enum event_type *type, struct error *error);
CHECKED bool field_number(struct rmm_log *log, const char *text, uint64_t *number, bool *rounded,
                          struct error *error);
CHECKED bool field_handle(struct rmm_log *log, const char *text, uint64_t *handle, struct error *error);
// Moves the log's clock.
CHECKED bool field_time(struct rmm_log *log, const char *text, struct error *error);
