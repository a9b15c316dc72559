// The parts of a report that read the same on a terminal and in Markdown. Each is left out where it has
// nothing to say.
#pragma once

#include "lib/size.h"
#include "report/job/checks.h"
#include "report/render/document.h"

// The verdict: the command, what its traces lack, the checks, the findings, the notes, and the ranks.
void section_verdict(struct document *document, const struct report *report);
void section_checks(struct document *document, const struct job *job);
void section_check(struct document *document, const struct check *check);
void section_phases(struct document *document, const struct job *job);
// What each pool of the first GPU holds by role, and its largest tensors and holders, as far as labels tell.
void section_contents(struct document *document, const struct report *report);
// What the rank held at its peak, the largest first.
void section_holders(struct document *document, const struct rank *rank, enum aspect aspect);

// "64 MiB" or, for handles, "3"; and the same with a sign.
struct short_text amount_text(enum aspect aspect, uint64_t amount);
struct short_text growth_text(enum aspect aspect, int64_t growth);

// "+64 MiB", and "train.py:12 in main: new"
struct short_text cause_figure(const struct check *check, const struct change *change);
struct line_text cause_text(const struct check *check, const struct change *change);
