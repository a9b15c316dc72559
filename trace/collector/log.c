#include "trace/collector/log.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/heap.h"
#include "lib/size.h"

static char *chunk_path(const struct log *log, uint64_t index)
{
    return heap_format("%s/%s.%" PRIu64, log->folder, spool_log_name(log->which),
                       log->files ? log->files[index % SPOOL_MOST_CHUNKS] : index);
}

static bool read_bytes(const char *path, uint64_t offset, uint8_t *bytes, size_t size, struct error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return FAIL_ERRNO(error, "cannot read %s", path);
    ssize_t got = pread(file, bytes, size, (off_t)offset);
    bool ok = got >= 0 ? (size_t)got == size || FAIL(error, "%s is cut short", path)
                       : FAIL_ERRNO(error, "cannot read %s", path);
    close(file);
    return ok;
}

static bool visit_all(uint8_t *bytes, size_t size, uint32_t stamp, record_visitor *visit, void *context)
{
    for (size_t at = 0; at + sizeof(struct spool_record) <= size;) {
        struct spool_record *record = (void *)(bytes + at);
        record->size ^= stamp;
        if (!record->size)
            break;
        if (record->size % SPOOL_ALIGNMENT || record->size > SPOOL_LARGEST_RECORD ||
            record->size > size - at || bytes[at + record->size - 1] || !visit(context, record))
            return false;
        at += record->size;
    }
    return true;
}

bool log_read(struct log *log, uint64_t end, record_visitor *visit, void *context, struct error *error)
{
    if (end <= log->position)
        return true;
    uint64_t offset = log->position % SPOOL_CHUNK_SIZE;
    size_t size = MIN(end - log->position, SPOOL_CHUNK_SIZE - offset);
    char *path = chunk_path(log, log->position / SPOOL_CHUNK_SIZE);
    uint8_t *bytes = heap_resize(NULL, size);
    bool ok = read_bytes(path, offset, bytes, size, error) &&
              (visit_all(bytes, size, spool_stamp(log->position), visit, context) ||
               FAIL(error, "%s is damaged", path));
    log->position += ok ? size : 0;
    free(bytes);
    free(path);
    return ok;
}

bool record_texts(const struct spool_record *record, size_t fixed_size, const char **texts, size_t count)
{
    for (size_t at = fixed_size; count--; texts++) {
        if (at >= record->size)
            return false;
        const char *text = (const char *)record + at;
        *texts = *text ? text : NULL;
        at += (*text ? strlen(text) : 0) + 1;
    }
    return true;
}
