#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

#include "cmd/cli.h"
#include "cmd/live/examination.h"
#include "lib/array.h"

void fuzz_write(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
}

int fuzz_run(const struct verb *verb, char **arguments)
{
    int count = 0;
    while (arguments[count])
        count++;
    optind = 0;
    int status = verb->run(count, arguments);
    if (status == FAULT_MACHINE)
        abort();
    return status;
}

static int run(const struct verb *verb, char *file, char *option, char *more)
{
    return fuzz_run(verb, (char *[]){(char *)verb->name, file, option, more, NULL});
}

void fuzz_read(char *trace, const uint8_t *data, size_t size)
{
    // What `watch` and `record` read a running job with.
    static const struct verb examination = {EXAMINATION_WORD, .run = examination_run};
    // To run them all would leave time for few inputs, so each input picks one.
    static const struct {
        const struct verb *verb;
        char *option, *more;
    } readers[] = {
        {&report_verb, "--format=text"},
        {&report_verb, "--format=text", "--verbose"},
        {&report_verb, "--format=json", "--verbose"},
        {&report_verb, "--format=text", "--by=module"},
        {&report_verb, "--format=html"},
        {&examination, "present", "1"},
        {&examination, "verdict", "4000000000000000"},
        {&replay_verb, "--device=sim"},
        {&replay_verb, "--device=sim", "--format=json"},
        {&replay_verb, "--device=sim", "--strategy=expandable"},
        {&replay_verb, "--device=sim", "--strategy=rmm-arena"},
        {&export_verb, "--format=csv"},
        {&export_verb, "--format=perfetto"},
        {&export_verb, "--format=snapshot", "--anonymize"},
        {&export_verb, "--format=reproducer"},
    };
    size_t pick = crc32(0, data, (uInt)size) % COUNT_OF(readers);
    run(readers[pick].verb, trace, readers[pick].option, readers[pick].more);
}

void fuzz_import(const uint8_t *data, size_t size, bool (*parse)(struct input *input, struct error *error))
{
    fuzz_write("input", data, size);
    struct input *input;
    struct error error;
    if (!input_open("input", &input, &error))
        abort();
    bool parsed = parse(input, &error);
    input_close(input);
    if (parsed && run(&import_verb, "input", "--output=trace.db", NULL) == EXIT_FINE)
        fuzz_read("trace.db", data, size);
}
