// Which lines hold memory at some moment.
#pragma once

#include "trace/model/catalog.h"

struct holding {
    uint64_t bytes, count;
};

struct held_line {
    row_id line;
    bool backward;
    struct holding holding;
};

// What each site holds now, as an array by row_id. Free it with free().
struct holding *holdings_create(const struct catalog *catalog);
void holdings_follow(struct holding *holdings, const struct catalog *catalog, const struct event *event);

// The lines that hold a pool's requests now, as a growing array with the largest first.
struct held_line *held_lines_of_pool(const struct holding *holdings, const struct catalog *catalog,
                                     row_id pool);

// Adds to the site's line in a list that held_lines_rank will then put in order.
void held_lines_add(struct held_line **lines, const struct site *site, struct holding holding);
void held_lines_rank(struct held_line **lines, const struct catalog *catalog);
