// Which lines hold memory at some moment.
#pragma once

#include "trace/model/lines.h"

struct holding {
    uint64_t bytes, count;
};

struct held_line {
    row_id line;
    bool backward;
    struct holding holding;
    // The largest part of it that has one line and one explaining frame, and the largest site in that.
    row_id frame; // 0 where the line says it all
    uint64_t frame_bytes;
    const struct site *site;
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

// "finetune.py:35 (in loss_utils.py:59)", or "(3 GiB in ...)" where that frame has only part of it.
struct line_text held_line_text(const struct catalog *catalog, const struct held_line *held);
