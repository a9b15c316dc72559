#include "cmd/cli.h"

#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

static void say(const char *format, va_list arguments)
{
    char text[2048];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "gpumem: %s\n", text_clean(text));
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

char **cli_parse(const struct verb *verb, int count, char **arguments, void *settings)
{
    char *short_options = heap_format("%sh", verb->short_options);
    opterr = 0;
    int option;
    struct error error;
    while ((option = getopt_long(count, arguments, short_options, verb->options, NULL)) != -1 &&
           !strchr("h?:", option) && verb->take(settings, option, optarg, &error))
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

bool cli_format(const char *value, bool *json, struct error *error)
{
    *json = text_equal(value, "json");
    return *json || text_equal(value, "text") ||
           FAIL(error, "unknown format '%s'; the formats are text and json", value);
}

bool cli_number(const char *value, int *number, struct error *error)
{
    char *end;
    long parsed = strtol(value, &end, 10);
    *number = (int)parsed;
    return (end != value && !*end && parsed >= 0 && parsed <= INT_MAX) ||
           FAIL(error, "'%s' is not a number from 0 up", value);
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
