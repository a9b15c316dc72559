#pragma once

#include "replay/tune/tune.h"

// Whether a recipe only spells out what the job ran with.
bool ranking_is_as_recorded(const struct tune *tune, const struct candidate *candidate);
// Puts the candidates in order, and sets aside those with an objection.
void ranking_settle(struct tune *tune);
// A setting that changes nothing is not worth a row.
void ranking_drop_repeats(struct tune *tune);
// Whether the first candidate, which fits, is too little ahead of the others to be believed.
enum objection ranking_doubt_lead(const struct tune *tune);
void ranking_readmit(struct tune *tune, enum objection objection);

// A peak above which a candidate can neither lead nor cast doubt on the leader, going by those that have been
// simulated; 0 where none of them fits.
uint64_t ranking_ceiling(const struct tune *tune);
// Whether that has held: the validated leader is the same, whatever became of those above the ceiling.
bool ranking_stands(const struct tune *tune, uint64_t ceiling);
