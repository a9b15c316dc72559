// What the page's data is made of. Private to html/.
//
//   view     one GPU of one process
//   point    an event at which the timeline is drawn: every one of a short trace, the highs of a long one
//   moment   a point that can be picked, with what each source holds and where each block lies
//   source   an owner and a stack: a leaf of the flame graph
//   tag      a role and a module: the same, where the flame graph goes by those
//   band     a line or a module that holds enough to have a colour of its own
//
// Each part has a limit, and together they keep the page under 5 MB.
#pragma once

#include "report/render/json.h"

enum {
    MOST_VIEWS = 8,
    MOST_BANDS = 8,
    MOST_SOURCES = 3000,
    MOST_MODULES = 200,
    MOST_SOURCE_LINES = 300,
    MOST_NODES = 16000, // of the sources' call tree
    MOST_TEXT_BYTES = 600000,
    MOST_PHASES = 3000,
    MOST_FAILURES = 100, // of those recovered from, and of the others
    THIN_POINTS = 32,    // for trimmed history, so that each has one of its exact moments to choose
    // The views share these.
    MOST_POINTS = 16384,
    MOST_PIECES = 8000, // the blocks and segments of one moment
    MOST_UNPACKED_BYTES =
        12000000, // bounds the browser's memory, and the time that it takes to pick a moment
    MOST_PIECES_VISITED = 12000000,
    MOST_COMPARED_BLOCKS = 150000, // alive at once, since each strategy's simulation holds them all
};

struct point {
    int64_t event;
    bool notable; // the peak, a failure or the end: always a moment
};

struct view {
    row_id gpu;
    struct point *points; // in order
    size_t most_blocks;   // alive at once
};

// What a site's memory counts towards.
struct share {
    int32_t source; // -1 for none
    int32_t band;   // from 1; 0 for all other lines
};

struct page {
    struct trace *trace;
    const struct report *report;
    const struct catalog *catalog;
    struct view *views;   // the one to open on comes first
    int *view_of;         // by GPU; -1 for none
    struct share *shares; // by site
    size_t sources;
    struct tags *tags;
    cJSON *data;
    cJSON *texts;
    struct {
        char *key;
        int value;
    } * text_numbers;
    size_t text_bytes;
    size_t packed_room; // for the views, before base64: what the other parts have left
};

// The text's place in the data's "texts". One that finds no room there is an ellipsis.
int page_text(struct page *page, const char *text);

// Appends a list of numbers to an array: they take far less room than an object would.
#define PAGE_ROW(array, ...)                                                                                 \
    page_row(array, (const int64_t[]){__VA_ARGS__}, sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t))
void page_row(cJSON *array, const int64_t *numbers, size_t count);

// The first pass chooses the points, the tags and the shares, and adds "failures", "phases", "lines",
// "frames", "nodes" and "sources".
CHECKED bool page_select(struct page *page, struct error *error);
// The second adds "views".
CHECKED bool page_series(struct page *page, struct error *error);
// Adds "strategies".
CHECKED bool page_compare(struct page *page, struct error *error);
