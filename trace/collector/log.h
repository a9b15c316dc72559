// The reading end of one of a process's logs. See spool_files.h.
#pragma once

#include "lib/error.h"
#include "trace/spool/records.h"

struct log {
    const char *folder;
    enum spool_log which;
    uint64_t position;
    const uint16_t *files; // from the header; null where each chunk has the file of its own number
};

// The record is whole, and its last byte is zero. False where it makes no sense.
typedef bool record_visitor(void *context, const struct spool_record *record);

// Visits the records from the log's position to `end` or to the end of that chunk, whichever comes first.
CHECKED bool log_read(struct log *log, uint64_t end, record_visitor *visit, void *context,
                      struct error *error);

// The strings after a record's fixed part. An empty one is null. False where the record is too short.
CHECKED bool record_texts(const struct spool_record *record, size_t fixed_size, const char **texts,
                          size_t count);
