#include "cmd/cli.h"

#include <glob.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cmd/output.h"
#include "cmd/progress_line.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/collector/older_trace.h"
#include "trace/store/reader.h"

static void say(const char *format, va_list arguments)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);
    progress_line_hide();
    fprintf(stderr, "gpumem: %s\n", text_clean(text));
    progress_line_show();
}

void cli_say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void cli_usage_error(const struct verb *verb, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    fprintf(stderr, "Try 'gpumem %s --help'.\n", verb->name);
    exit(FAULT_INPUT);
}

int cli_fail(const struct error *error)
{
    cli_say("%s", error->message);
    return (int)error->fault;
}

static bool take(const struct verb *verb, void *settings, int letter, const char *value, struct error *error)
{
    if (letter == 'o' && !*value)
        return FAIL(error, "-o needs a file name");
    const struct option *option = verb->options;
    while (option->val != letter)
        option++;
    return verb->take(settings, letter, value, error) || FAIL_WITHIN(error, "--%s", option->name);
}

char **cli_parse(const struct verb *verb, int count, char **arguments, void *settings)
{
    char *short_options = heap_format("%sh", verb->short_options);
    opterr = 0;
    int option;
    struct error error;
    while ((option = getopt_long(count, arguments, short_options, verb->options, NULL)) != -1 &&
           !strchr("h?:", option) && take(verb, settings, option, optarg, &error))
        ;
    free(short_options);
    switch (option) {
    case -1:
        return arguments + optind;
    case 'h':
        fputs(verb->help, stdout);
        if (verb->more_help)
            verb->more_help();
        exit(EXIT_FINE);
    case '?':
        if (optopt && !text_starts(arguments[optind - 1], "--"))
            cli_usage_error(verb, "%s has no option -%c", verb->name, optopt);
        cli_usage_error(verb, "%s has no option %s", verb->name, arguments[optind - 1]);
    case ':':
        cli_usage_error(verb, "%s needs a value", arguments[optind - 1]);
    default:
        cli_usage_error(verb, "%s", error.message);
    }
}

const char *cli_trace_operand(const struct verb *verb, char **operands)
{
    if (operands[0] && operands[1])
        cli_usage_error(verb, "%s takes one trace, but got '%s' too", verb->name, operands[1]);
    return operands[0] ? operands[0] : DEFAULT_TRACE;
}

char **cli_trace_operands(const struct verb *verb, char **operands)
{
    static char *usual[] = {DEFAULT_TRACE, NULL};
    if (*operands)
        return operands;
    // Under a launcher `record` names each trace by its rank, so there is none of the default name.
    glob_t found;
    if (access(DEFAULT_TRACE, F_OK) == 0 || glob("trace.*.db", 0, NULL, &found) != 0)
        return usual;
    globfree(&found);
    cli_usage_error(verb, "there is no " DEFAULT_TRACE "; for a trace a rank, run: gpumem %s trace.*.db",
                    verb->name);
}

bool cli_choice(const char *sort, const char *const *names, const char *value, int *place,
                struct error *error)
{
    char all[400] = "";
    for (*place = 0; names[*place]; ++*place) {
        if (text_equal(value, names[*place]))
            return true;
        text_append(all, sizeof all, "%s%s",
                    !*place             ? ""
                    : names[*place + 1] ? ", "
                                        : " and ",
                    names[*place]);
    }
    return FAIL(error, "unknown %s '%.100s'; the %ss are %s", sort, value, sort, all);
}

bool cli_format(const char *value, bool *json, struct error *error)
{
    int place;
    *json = text_equal(value, "json");
    return cli_choice("format", (const char *const[]){"text", "json", NULL}, value, &place, error);
}

bool cli_number(const char *value, int *number, struct error *error)
{
    char *end;
    long parsed = strtol(value, &end, 10);
    *number = (int)parsed;
    return (end != value && !*end && parsed >= 0 && parsed <= INT_MAX) ||
           FAIL(error, "'%s' is not a number from 0 up", value);
}

bool cli_gpu(const char *value, int *ordinal, const char **uuid_start, struct error *error)
{
    bool uuid = !strncasecmp(value, "GPU-", 4) || !strncasecmp(value, "MIG-", 4);
    *uuid_start = uuid ? value : NULL;
    return uuid || cli_number(value, ordinal, error);
}

bool cli_size(const char *value, uint64_t *bytes, struct error *error)
{
    return size_parse(value, bytes, error) && (*bytes || FAIL(error, "the size '%s' must be above 0", value));
}

const char *cli_output_path(const char *value)
{
    return text_equal(value, "-") ? NULL : value;
}

static bool is_trace(const char *path)
{
    uint8_t start[32];
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    size_t size = fread(start, 1, sizeof start, file);
    fclose(file);
    return trace_recognises(start, size);
}

bool cli_write(const char *path, result_writer *write_result, const void *context, struct error *error)
{
    progress_line_yield_to(path);
    if (!path)
        return write_result(stdout, context, error);
    struct output output;
    if (!output_open(&output, path, error))
        return false;
    bool ok = (!output.target || older_trace_check(output.target, error)) &&
              write_result(output.file, context, error);
    if (ok && output.target && fflush(output.file) == 0 && !ferror(output.file))
        ok = older_trace_make_way(output.target, error) &&
             (!is_trace(output.target) || file_set_aside(output.target, error));
    if (ok)
        return output_finish(&output, error);
    output_abandon(&output);
    return false;
}

void cli_say_written(const char *path, const struct catalog *catalog)
{
    uint64_t requests = 0, peak = 0;
    bool reserved = true;
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++) {
        if (catalog_pool_counts(catalog, pool)) {
            requests += catalog->pools[pool].requests;
            reserved &= pool_shows_segments(&catalog->pools[pool]);
            peak = MAX(peak, MAX(catalog->pools[pool].peak.reserved, catalog->pools[pool].peak.requested));
        }
    }
    bool usual = text_equal(path, DEFAULT_TRACE);
    cli_say("wrote %s: %s request%s, at most %s %s. Next: gpumem report%s%s", path, count_text(requests).text,
            requests == 1 ? "" : "s", size_text(peak).text, reserved ? "reserved" : "requested",
            usual ? "" : " ", usual ? "" : path);
}
