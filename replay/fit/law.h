// How an amount goes with the job's size, from what it was in a few runs.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    MOST_READINGS = 4
};

struct reading {
    double size, amount;
};

enum law_basis {
    LAW_EXACT, // a simple law gives every reading
    LAW_NEAR,  // a smooth curve goes through the nearest two
    LAW_GUESS, // the readings are too few or too wild
};

// amount = constant + linear * x + factor * x ^ power, where x is the size plus `shift`, padded to `step`.
struct law {
    double constant, linear, factor, power;
    double shift, step;
    enum law_basis basis;
};

// The readings have different sizes. The law gives the first of them, and trusts the earlier ones more.
// `brief` is for scratch memory, whose amount a library chooses anew at each size.
struct law law_through(const struct reading *readings, size_t count, bool brief);

// The same law for another amount, which is `times` as large at every size.
struct law law_times(struct law law, double times);

double law_at(const struct law *law, double size);
