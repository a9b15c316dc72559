// Finds the stacks and lines that ever hold the most, since a page has no room for all.
#pragma once

#include "report/render/html/page.h"

struct candidate {
    const struct site *site; // the first of those that share it
    uint64_t bytes, peak_bytes;
    int32_t number; // on the page
};

struct sources {
    struct candidate *stacks, *lines;
    struct membership {
        int32_t stack, line; // -1 where the site holds no device memory of its own
    } * sites;
};

void sources_init(struct sources *sources, const struct catalog *catalog);
void sources_follow(struct sources *sources, const struct catalog *catalog, const struct event *event);
// Fills in the page's shares, and adds the tables that name them.
void sources_choose(struct sources *sources, struct page *page);
void sources_free(struct sources *sources);
