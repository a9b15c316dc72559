// What the libFuzzer targets share. run.py builds and runs them, each in a folder of its own.
#pragma once

#include "cmd/cli.h"
#include "lib/input.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzz_write(const char *path, const void *data, size_t size);

// The verb may fail, but only for bad input. Returns its exit status.
int fuzz_run(const struct verb *verb, char **arguments);

// Runs a verb on the trace that these bytes have made. It may refuse it, but only as bad input.
void fuzz_read(char *trace, const uint8_t *data, size_t size);

// Imports the bytes and reads the trace. Making one is slow, so only where they get through the parser alone.
void fuzz_import(const uint8_t *data, size_t size, bool (*parse)(struct input *input, struct error *error));
