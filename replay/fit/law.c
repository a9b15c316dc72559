#include "replay/fit/law.h"

#include <math.h>
#include <sys/param.h>

enum {
    HIGHEST_POWER = 4, // attention over an image's patches, by the image's side
    MOST_SHIFT = 2,    // a class token, a border, or labels that lag their inputs
    LARGEST_STEP = 4096,
};

static double argument(const struct law *law, double size)
{
    size += law->shift;
    return MAX(law->step ? ceil(size / law->step) * law->step : size, 0);
}

double law_at(const struct law *law, double size)
{
    double x = argument(law, size);
    return MAX(law->constant + law->linear * x + (law->factor ? law->factor * pow(x, law->power) : 0), 0);
}

struct law law_times(struct law law, double times)
{
    law.constant *= times;
    law.linear *= times;
    law.factor *= times;
    return law;
}

static bool gives_all(const struct law *law, const struct reading *readings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (!(fabs(law_at(law, readings[i].size) - readings[i].amount) < 0.5))
            return false;
    return true;
}

// Takes the shift and the step from `form`.
static struct law power_through(struct law form, struct reading reading, double power)
{
    double factor = reading.amount / pow(argument(&form, reading.size), power);
    *(power == 0 ? &form.constant : power == 1 ? &form.linear : &form.factor) = factor;
    form.power = power;
    return form;
}

static bool find_power(struct law form, const struct reading *readings, size_t count, struct law *law)
{
    for (int power = 0; power <= HIGHEST_POWER; power++)
        if (*law = power_through(form, *readings, power), gives_all(law, readings, count))
            return true;
    return false;
}

static double slope(struct reading a, struct reading b)
{
    return (a.amount - b.amount) / (a.size - b.size);
}

static struct law line_through(struct reading a, struct reading b)
{
    return (struct law){.constant = a.amount - slope(a, b) * a.size, .linear = slope(a, b)};
}

static struct law parabola_through(struct reading a, struct reading b, struct reading c)
{
    double factor = (slope(a, b) - slope(b, c)) / (a.size - c.size);
    double linear = slope(a, b) - factor * (a.size + b.size);
    return (struct law){a.amount - (linear + factor * a.size) * a.size, linear, factor, 2};
}

// A product of two sides, such as n * (n + 5). Any three readings lie on some parabola, but few on such a
// one.
static bool is_area(const struct law *law)
{
    double middle = law->linear / law->factor, last = law->constant / law->factor;
    return law->factor > 0 && middle == rint(middle) && last == rint(last) && middle >= -2 * MOST_SHIFT &&
           last >= -MOST_SHIFT * fabs(middle) - MOST_SHIFT;
}

// The simplest law that gives them all. Each unknown in it needs a reading, and one more is the proof.
static bool find_exact(const struct reading *readings, size_t count, bool brief, struct law *law)
{
    if (find_power((struct law){0}, readings, count, law))
        return true;
    if (count > 2 && (*law = line_through(readings[0], readings[1]), law->linear > 0) &&
        gives_all(law, readings, count))
        return true;
    if (brief && count == 2)
        return false;
    for (int shift = -MOST_SHIFT; shift <= MOST_SHIFT; shift++)
        if (find_power((struct law){.shift = shift}, readings, count, law))
            return true;
    // A size is padded up to a step, or a stride leaves its remainder out. Small steps fit by chance more
    // often.
    for (int step = LARGEST_STEP; step > 1; step /= 2)
        if (find_power((struct law){.step = step}, readings, count, law) ||
            find_power((struct law){.step = step, .shift = 1 - step}, readings, count, law))
            return true;
    if (count == 2 || (brief && count == 3))
        return false;
    *law = parabola_through(readings[0], readings[1], readings[2]);
    return is_area(law) && gives_all(law, readings, count);
}

static struct law curve_through(struct reading a, struct reading b, bool brief)
{
    double power = log(a.amount / b.amount) / log(a.size / b.size);
    // Scratch memory that shrinks is another algorithm's, and says nothing.
    if (!(power > 0))
        return power_through((struct law){0}, a, brief && power < 0);
    if (power <= 1)
        return line_through(a, b);
    if (brief || power >= 2)
        return power_through((struct law){0}, a, brief ? 1 : MIN(power, HIGHEST_POWER));
    return parabola_through(a, b, (struct reading){0, 0});
}

struct law law_through(const struct reading *readings, size_t count, bool brief)
{
    struct law law;
    // Libraries take other paths at tiny sizes, so the farthest of many readings may be left out.
    if (count > 1 && (find_exact(readings, count, brief, &law) ||
                      (count == MOST_READINGS && find_exact(readings, count - 1, brief, &law))))
        return law;
    law = count > 1 ? curve_through(readings[0], readings[1], brief)
                    : power_through((struct law){0}, *readings, 1);
    law.basis = count > 1 && !brief ? LAW_NEAR : LAW_GUESS;
    return law;
}
