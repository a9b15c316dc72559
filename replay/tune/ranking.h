#pragma once

#include "replay/tune/tune.h"

// Puts the candidates in order, and sets aside those with an objection.
void ranking_settle(struct tune *tune);
// A setting that changes nothing is not worth a row.
void ranking_drop_repeats(struct tune *tune);
// Whether the first candidate, which fits, is too little ahead of the others to be believed.
enum objection ranking_doubt_lead(const struct tune *tune);
void ranking_readmit(struct tune *tune, enum objection objection);
