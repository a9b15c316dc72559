// What the verbs share. Only cmd/ prints results or exits.
#pragma once

#include <getopt.h>
#include <stdint.h>
#include <stdio.h>

#include "lib/error.h"
#include "trace/model/catalog.h"

#define DEFAULT_TRACE "trace.db"

enum {
    EXIT_FINE = 0,
    EXIT_FAILED = 1, // a check failed, or a replay ended in a failure
};

struct verb {
    const char *name, *summary;
    const char *help;
    void (*more_help)(void);
    const char *short_options; // for getopt, without "h"
    const struct option *options;
    // Takes one option into `settings`.
    bool (*take)(void *settings, int option, const char *value, struct error *error);
    // `arguments` starts with the verb. Returns the exit status.
    int (*run)(int count, char **arguments);
};

extern const struct verb record_verb, report_verb, replay_verb, tune_verb, fit_verb, diff_verb, import_verb,
    export_verb, doctor_verb, watch_verb;

#define HELP_OPTION                                                                                          \
    {                                                                                                        \
        "help", no_argument, NULL, 'h'                                                                       \
    }

// Reads the options and returns the operands, null-ended. It exits after --help and on bad usage.
char **cli_parse(const struct verb *verb, int count, char **arguments, void *settings);

_Noreturn void cli_usage_error(const struct verb *verb, const char *format, ...) PRINTF_LIKE(2);

// The one operand, or the default trace.
const char *cli_trace_operand(const struct verb *verb, char **operands);

// The operands, or a list of the default trace.
char **cli_trace_operands(const struct verb *verb, char **operands);

// The value's place among null-ended names. `sort` is what they are, as in "format".
CHECKED bool cli_choice(const char *sort, const char *const *names, const char *value, int *place,
                        struct error *error);
// "text" or "json"
CHECKED bool cli_format(const char *value, bool *json, struct error *error);
CHECKED bool cli_number(const char *value, int *number, struct error *error);
// A GPU's number, or the start of its UUID.
CHECKED bool cli_gpu(const char *value, int *ordinal, const char **uuid_start, struct error *error);
// A size above 0.
CHECKED bool cli_size(const char *value, uint64_t *bytes, struct error *error);

// The file that -o names: null for "-", which is standard output.
const char *cli_output_path(const char *value);

typedef bool result_writer(FILE *out, const void *context, struct error *error);

// To standard output where `path` is null. A file is replaced only by a whole result, and a trace is kept as
// PATH.old.
CHECKED bool cli_write(const char *path, result_writer *write_result, const void *context,
                       struct error *error);

// A message on standard error.
void cli_say(const char *format, ...) PRINTF_LIKE(1);

// Says what went wrong, and returns its exit status.
int cli_fail(const struct error *error);

// Says what a trace that was just written holds.
void cli_say_written(const char *path, const struct catalog *catalog);
