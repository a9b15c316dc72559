#include "tests/fuzz/fuzz.h"

#include <stdlib.h>
#include <unistd.h>

#include "cmd/cli.h"

void fuzz_write(const char *path, const void *data, size_t size)
{
    FILE *file = fopen(path, "we");
    if (!file || fwrite(data, 1, size, file) != size || fclose(file) != 0)
        abort();
}

static int run(const struct verb *verb, char *file, char *option)
{
    optind = 0;
    int status = verb->run(3, (char *[]){(char *)verb->name, option, file, NULL});
    if (status == FAULT_MACHINE)
        abort();
    return status;
}

void fuzz_read(char *trace)
{
    if (run(&report_verb, trace, "--format=text") == EXIT_FINE)
        run(&replay_verb, trace, "--device=sim");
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
    if (parsed && run(&import_verb, "input", "--output=trace.db") == EXIT_FINE)
        fuzz_read("trace.db");
}
