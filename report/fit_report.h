// What fitting comes to, for the user. Renderers only lay this out.
#pragma once

#include "replay/fit/search.h"
#include "report/finding.h"

enum fit_verdict {
    FIT_FOUND,
    FIT_NONE,
    FIT_LEAKS,
    FIT_UNBOUNDED, // only a prediction was asked for, and nothing says how large the GPU is
};

// A part of what is live at the peak: a role or, in a trace with no labels, a line.
struct fit_share {
    char *name;
    uint64_t bytes;
    uint64_t growth;         // from the size before
    struct fit_share *parts; // a role's modules
};

struct fit_point {
    uint64_t size;
    struct level peak;
    bool measured, fits;
    uint64_t least_reserved, most_reserved; // over the outlooks
};

// The arrays are growing ones, and shares come largest first.
struct fit_report {
    enum fit_verdict verdict;
    char *summary;
    struct size_range range; // `likely` is the answer; where the job leaks, for its first steps alone
    bool confirmed;
    uint64_t runs;

    const struct catalog *catalog; // of the tightest pool; null where too few runs went well for a model
    row_id pool;
    uint64_t capacity, pool_limit; // 0 where there is none
    struct fit_point predicted;    // its size is 0 where there is none
    struct fit_point *chart;
    double law[3]; // of the requested peak near the answer: bytes for each power of the size
    uint64_t peak_bytes, doubtful_bytes; // there; the second is of requests with no exact law

    uint64_t next; // the size after the answer
    char *obstacle;
    struct fit_share *shares;

    uint64_t better; // the largest under a better setting, or 0
    char *better_lines;
    struct finding leak;
    char **unseen, **warnings; // sentences
};

// Takes a search that has ended; one over stored traces has no runs. `predict` is a size, or 0. The traces
// must outlive the report. Free it whether or not this succeeds.
CHECKED bool fit_report_build(const struct search *search, uint64_t predict, struct fit_report *report,
                              struct error *error);
void fit_report_free(struct fit_report *report);

// The leak that `gpumem report` finds in the trace; it has no kind where there is none.
CHECKED bool fit_find_leak(struct trace *trace, struct finding *leak, struct error *error);
