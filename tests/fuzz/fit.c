// Jobs for `fit`. Each four bytes are one call of a step, whose size has its own law, and the job runs at
// three sizes.
#include <stdlib.h>

#include "cmd/cli.h"
#include "lib/containers.h"
#include "lib/size.h"
#include "tests/fuzz/fuzz.h"
#include "trace/store/writer.h"

enum {
    STEPS = 4,
    SLOTS = 16,
    PROCESS = 1,
};

struct call {
    uint8_t slot : 4, line : 4;
    uint8_t habit : 3, power : 2, shift : 3;
    uint8_t fixed, each;
};

enum habit {
    FREES,
    LEAKS,
    ONLY_WHEN_LARGE,
    ONLY_AT_FIRST,
    FAILS_WHEN_LARGE,
};

static void write_call(struct writer *writer, struct call call, uint64_t n, int step)
{
    row_id gpu = writer_gpu(writer, PROCESS, 0);
    row_id site = writer_site(
        writer, (struct site){.process = PROCESS,
                              .gpu = gpu,
                              .kind = KIND_REQUEST,
                              .pool = writer_pool(writer, gpu, FRAMEWORK_PYTORCH),
                              .stack = writer_stack(
                                  writer, 0, (struct frame){"job.py", "main", .line = call.line + 1})});
    uint64_t term = call.power == 3 ? 64 / n : call.power == 2 ? n * n : call.power ? n : round_up(n, 8);
    uint64_t size = 1 + ((call.fixed + call.each * term) << (4 * call.shift));
    struct address_key place = {(uint64_t)(1 + call.slot + (call.habit == LEAKS ? step * SLOTS : 0)) << 44,
                                PROCESS};
    if (call.habit == FREES)
        writer_release(writer, place, 0, step);
    else if (call.habit == FAILS_WHEN_LARGE && n > 4)
        writer_event(writer, site, (struct event){EVENT_FAILURE, .time_us = step, .size = size});
    else if ((call.habit != ONLY_WHEN_LARGE || n > 2) && (call.habit != ONLY_AT_FIRST || !step))
        writer_allocate(writer, place, site, step, size);
}

static void write_job(const char *path, uint64_t n, const struct call *calls, size_t count)
{
    struct writer *writer;
    struct error error;
    if (!writer_create(path, &writer, &error))
        abort();
    struct catalog *catalog = writer_catalog(writer);
    catalog->run.source = SOURCE_RECORDING;
    catalog->run.finished = true;
    arrput(catalog->processes, (struct process){.rank = -1});
    for (int step = 0; step < STEPS; step++)
        for (size_t i = 0; i < count; i++)
            write_call(writer, calls[i], n, step);
    if (!writer_commit(writer, &error) || !writer_publish(writer, &error))
        abort();
    writer_close(writer);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static char *const runs[] = {"2=a.db", "4=b.db", "7=c.db"};
    static char *const options[] = {"--format=json", "--multiple=8", "--predict=1000000",
                                    "--pool-limit=1GiB"};
    for (size_t i = 0; i < COUNT_OF(runs); i++)
        write_job(runs[i] + 2, strtoull(runs[i], NULL, 10), (const struct call *)data,
                  size / sizeof(struct call));
    fuzz_run(&fit_verb, (char *[]){"fit", "--capacity=80GiB", options[size % COUNT_OF(options)], runs[0],
                                   runs[1], size && *data & 1 ? runs[2] : NULL, NULL});
    return 0;
}
