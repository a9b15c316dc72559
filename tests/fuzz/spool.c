// One process's spool: the length of its log of names in two bytes, that log, and its log of events.
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#include "lib/heap.h"
#include "lib/size.h"
#include "tests/fuzz/fuzz.h"
#include "trace/collector/rescue_lines.h"
#include "trace/collector/source.h"

static void write_spool(const uint8_t *data, size_t size, size_t names_size)
{
    struct spool_header header = {.magic = SPOOL_MAGIC, .rank = -1};
    header.end[LOG_NAMES] = names_size;
    header.end[LOG_EVENTS] = round_down(size - names_size, SPOOL_ALIGNMENT);
    mkdir("1", 0700);
    fuzz_write("1/" SPOOL_HEADER_FILE, &header, sizeof header);
    fuzz_write("1/names.0", data, names_size);
    fuzz_write("1/events.0", data + names_size, size - names_size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint16_t names_size;
    if (size < sizeof names_size)
        return 0;
    memcpy(&names_size, data, sizeof names_size);
    size -= sizeof names_size;
    write_spool(data + sizeof names_size, size, round_down(MIN(names_size, size), SPOOL_ALIGNMENT));

    struct blamed_lines lines = {0};
    struct rescue_lines rescues = {0};
    struct collection collection = {.lines = &lines,
                                    .rescues = &rescues,
                                    .spool_path = ".",
                                    .symbols = symbols_create(),
                                    .resumed = true};
    struct source source;
    struct error error;
    if (!writer_create("trace.db", &collection.writer, &error) || !source_adopt(&source, &collection, "1"))
        abort();
    writer_catalog(collection.writer)->run.source = SOURCE_RECORDING;
    if (!source_read(&source, source_end(&source), &error) || !writer_commit(collection.writer, &error) ||
        !writer_publish(collection.writer, &error))
        abort();
    source_free(&source);
    writer_close(collection.writer);
    blamed_lines_free(&lines);
    rescue_lines_free(&rescues);
    symbols_free(collection.symbols);
    // Reading costs more than all the above, and traces have a target of their own.
    if (adler32(0, data, (uInt)size) % 4 == 0)
        fuzz_read("trace.db", data, size);
    return 0;
}
