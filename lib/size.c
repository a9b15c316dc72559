#include "lib/size.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "lib/array.h"

// The unit's worth in bytes, or 0 for no known unit.
static uint64_t unit_worth(const char *unit)
{
    static const char prefixes[] = "kmgt";
    if (!*unit || !strcasecmp(unit, "b"))
        return 1;
    const char *prefix = strchr(prefixes, tolower((unsigned char)*unit));
    bool binary = !unit[1] || !strcasecmp(unit + 1, "ib") || !strcasecmp(unit + 1, "i");
    if (!prefix || (!binary && strcasecmp(unit + 1, "b") != 0))
        return 0;
    uint64_t worth = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        worth *= binary ? 1024 : 1000;
    return worth;
}

bool size_parse(const char *text, uint64_t *bytes, struct error *error)
{
    const char *at = text + strspn(text, " ");
    long double number = 0;
    long double scale = 1;
    int digits = 0;
    bool fraction = false;
    for (; isdigit((unsigned char)*at) || (*at == '.' && !fraction); at++) {
        if (*at == '.') {
            fraction = true;
            continue;
        }
        number = number * 10 + (*at - '0');
        scale *= fraction ? 10 : 1;
        digits++;
    }
    uint64_t worth = unit_worth(at + strspn(at, " "));
    if (!digits || digits > 30 || !worth || (worth == 1 && fraction))
        return FAIL(error, "'%s' is not a size: write bytes, or a number and a unit such as 1.5GiB or 512M",
                    text);
    long double total = number * worth / scale;
    if (total > SIZE_LARGEST)
        return FAIL(error, "the size '%s' is too large", text);
    *bytes = (uint64_t)(total + 0.5L);
    return true;
}

struct short_text size_text(uint64_t bytes)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    double amount = (double)bytes;
    int unit = 0;
    for (; amount >= 1024; unit++)
        amount /= 1024;
    bool whole = amount == (double)(uint64_t)amount;
    int decimals = whole || amount >= 100 ? 0 : amount >= 10 ? 1 : 2;
    struct short_text result;
    snprintf(result.text, sizeof result.text, "%.*f %s", decimals, amount, units[unit]);
    return result;
}

struct short_text count_text(uint64_t count)
{
    char digits[24];
    int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
    struct short_text result = {{0}};
    char *out = result.text;
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *out++ = ',';
        *out++ = digits[i];
    }
    return result;
}

struct short_text duration_text(double seconds)
{
    static const struct {
        const char *name;
        double seconds;
    } spans[] = {{"day", 86400}, {"hour", 3600}, {"minute", 60}, {"second", 1}};
    // Rounding to a whole number of at least three is off by no more than a sixth.
    size_t at = 0;
    while (at + 1 < COUNT_OF(spans) && seconds < 3 * spans[at].seconds)
        at++;
    uint64_t count = (uint64_t)(MIN(MAX(seconds, 0) / spans[at].seconds, 1e9) + 0.5);
    struct short_text text;
    snprintf(text.text, sizeof text.text, "%.16s %s%s", count_text(count).text, spans[at].name,
             count == 1 ? "" : "s");
    return text;
}
