// A search in progress, shared by its parts.
#pragma once

#include "replay/tune/search.h"

struct searcher {
    struct trace **traces;
    const struct replay_options *options;
    progress_shower *progress;
    struct search *search;
    struct error *error;
    enum placement recorded_placement, placement; // for the recorded allocator, and for all others
};

// search.c
// Of the chosen pool, under the user's conditions.
struct trial searcher_trial(const struct searcher *searcher, trial_method *method,
                            const struct candidate *candidate);
CHECKED bool searcher_run(const struct searcher *searcher, const char *stage, struct trial *trials);

// ranks.c
// Of several traces, takes the one whose pool failed first, or else peaked highest.
CHECKED bool ranks_choose_trace(const struct searcher *searcher);
// Every other pool of the same framework, since all get the same line.
void ranks_list(const struct searcher *searcher);
// Of the first choice.
struct trial ranks_trial(const struct searcher *searcher, trial_method *method,
                         const struct rank_check *rank);

// ranking.c
// Puts the candidates in order, and sets aside those with an objection.
void ranking_settle(struct search *search);
// A setting that changes nothing is not worth a row.
void ranking_drop_repeats(struct search *search);
// Whether the first candidate, which fits, is too little ahead of the others to be believed.
enum objection ranking_doubt_lead(const struct search *search);
void ranking_readmit(struct search *search, enum objection objection);

// checks.c
// Sets aside leaders until one stands up to other address orders and other ranks.
CHECKED bool checks_find_leader(const struct searcher *searcher);
// Finds the smallest GPU and the margin.
CHECKED bool checks_measure(const struct searcher *searcher);
CHECKED bool checks_on_gpu(const struct searcher *searcher);
