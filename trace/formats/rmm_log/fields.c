// The values of a log, as RMM writes them and as spreadsheets write them back.
#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/formats/rmm_log/rmm.h"

#define DIGITS "0123456789"
#define SECOND INT64_C(1000000)
#define HOUR (3600 * SECOND)
// Threads read the clock before they take the log's lock, so times can be a little out of order.
#define JITTER (10 * SECOND)

bool field_action(const char *text, enum event_type *type, struct error *error)
{
    static const struct {
        const char *name;
        enum event_type type;
    } actions[] = {{"allocate", EVENT_ALLOCATE},
                   {"free", EVENT_FREE},
                   {"deallocate", EVENT_FREE},
                   {"allocate failure", EVENT_FAILURE}};
    for (size_t i = 0; i < COUNT_OF(actions); i++) {
        *type = actions[i].type;
        if (!strcasecmp(text, actions[i].name))
            return true;
    }
    return FAIL(error, "it is not allocate, free or allocate failure");
}

static bool is_digit(char letter)
{
    return letter >= '0' && letter <= '9';
}

// Appends the digits at *at to the number, and counts them. UINT64_MAX stands for any larger number.
static int take_digits(const char **at, uint64_t *number)
{
    int count = 0;
    for (; is_digit(**at); ++*at, count++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, **at - '0', number))
            *number = UINT64_MAX;
    return count;
}

// The length of the mark at `at`, where just three digits follow it; else 0.
static size_t group_mark(const char *at)
{
    static const char *const marks[] = {",", ".", "'", " ", "\u00a0", "\u202f"};
    for (size_t i = 0; *at && i < COUNT_OF(marks); i++)
        if (text_starts(at, marks[i]) && strspn(at + strlen(marks[i]), DIGITS) == 3)
            return strlen(marks[i]);
    return 0;
}

static bool take_groups(struct rmm_log *log, const char **at, uint64_t *number, struct error *error)
{
    char mark = **at;
    if ((mark == '.' || mark == ',') && mark != log->grouping && text_equal(*at + 1, "000"))
        return FAIL(error, "its '%c' could mark thousands or decimals; save the column as plain digits",
                    mark);
    for (size_t length; **at == mark && (length = group_mark(*at)); log->grouping = mark) {
        *at += length;
        take_digits(at, number);
    }
    return true;
}

bool field_number(struct rmm_log *log, const char *text, uint64_t *number, bool *rounded, struct error *error)
{
    const char *at = text;
    *number = 0;
    int digits = take_digits(&at, number), decimals = 0;
    uint64_t exponent = 0;
    if (*at && digits <= 3 && *number && !strpbrk(at, "eE") && !take_groups(log, &at, number, error))
        return false;
    if (*at == '.' || *at == ',') {
        at++;
        decimals = take_digits(&at, number);
    }
    if (tolower((unsigned char)*at) == 'e') {
        at += 1 + (at[1] == '+');
        digits *= take_digits(&at, &exponent) != 0;
    }
    *rounded = exponent > (uint64_t)decimals;
    for (; exponent > (uint64_t)decimals && *number && *number != UINT64_MAX; exponent--)
        *number = *number > UINT64_MAX / 10 ? UINT64_MAX : *number * 10;
    if (*number == UINT64_MAX)
        return FAIL(error, "it is too large");
    for (; exponent < (uint64_t)decimals && *number % 10 == 0; exponent++)
        *number /= 10;
    return (digits && !*at && exponent >= (uint64_t)decimals) || FAIL(error, "it is no whole number");
}

bool field_handle(struct rmm_log *log, const char *text, uint64_t *handle, struct error *error)
{
    *handle = 0;
    if (!strcasecmp(text, "(nil)"))
        return true;
    char *end;
    errno = 0;
    *handle = strtoull(text, &end, text[strspn(text, DIGITS)] ? 16 : 10);
    if (isxdigit((unsigned char)*text) && !*end && !errno)
        return true;
    bool rounded;
    if (!field_number(log, text, handle, &rounded, error))
        return FAIL(error, "it is no address, such as 0x7f3a00000000");
    return !rounded || !*handle ||
           FAIL(error, "a spreadsheet has rounded it; import the log as RMM wrote it");
}

// Spreadsheets in some countries write a time of day with AM or PM.
static bool take_half_of_day(const char *at, int64_t *clock_us)
{
    at += *at == ' ' ? 1 : text_starts(at, "\u202f") ? strlen("\u202f") : 0;
    bool later = !strcasecmp(at, "PM");
    if ((!later && strcasecmp(at, "AM") != 0) || *clock_us >= 13 * HOUR)
        return false;
    *clock_us = *clock_us % (12 * HOUR) + (later ? 12 * HOUR : 0);
    return true;
}

// HH:MM:SS, MM:SS or seconds, each with any fraction. The period is 0 where the clock never comes round.
static bool read_clock(const char *at, int64_t *clock_us, int64_t *period_us)
{
    uint64_t seconds = 0;
    int colons = 0;
    if (!take_digits(&at, &seconds) || seconds > UINT32_MAX)
        return false;
    for (; *at == ':' && colons < 2; colons++) {
        uint64_t part = 0;
        at++;
        if (!take_digits(&at, &part) || part > 60 || (!colons && seconds >= 60))
            return false;
        seconds = seconds * 60 + part;
    }
    *period_us = colons == 2 ? 24 * HOUR : colons * HOUR;
    *clock_us = (int64_t)seconds * SECOND;
    // Early releases put a colon before the microseconds.
    if (*at && strchr(".,:", *at))
        for (int64_t worth = SECOND / 10; is_digit(*++at); worth /= 10)
            *clock_us += (*at - '0') * worth;
    if (*at)
        return colons == 2 && take_half_of_day(at, clock_us);
    return !colons || *clock_us < *period_us + SECOND;
}

bool field_time(struct rmm_log *log, const char *text, struct error *error)
{
    int64_t clock_us, period_us;
    if (!read_clock(text, &clock_us, &period_us))
        return FAIL(error, "it is no time of day, such as 14:21:19.998533");
    if (period_us == HOUR)
        rmm_remark(log, REMARK_NO_HOURS);
    int64_t step = log->rows ? clock_us - log->clock_us : 0;
    if (step < -period_us / 2)
        step += period_us;
    else if (step > period_us - JITTER)
        step -= period_us;
    if (step < -JITTER)
        rmm_remark(log, REMARK_TIME_WENT_BACK);
    if (step >= 0 || step < -JITTER)
        log->clock_us = clock_us;
    if (step > 0 && __builtin_add_overflow(log->time_us, step, &log->time_us))
        return FAIL(error, "it is too large");
    return true;
}
