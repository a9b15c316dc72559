// The requests that would have followed a failed one. Getting past that alone proves nothing: almost any full
// pool has a little idle memory.
#pragma once

#include "replay/engine/script.h"
#include "report/analysis/failing_step.h"
#include "report/analysis/growth.h"

struct projection {
    // What growth over `horizon` more turns, rising inputs or an optimizer's state will add, if any, and then
    // the failing step from the request that failed.
    struct scripted_move *moves;
    // Without an earlier step to go by, the rest is a reserve for what is still to come.
    bool from_earlier_step;
    uint64_t reserve;
    double scale;                // of this step's input to the earlier one's
    bool steps_vary;             // in size, so a later one may be larger
    uint64_t need;               // the most that is live in the failing step
    uint64_t room;               // the most that the pool could have held
    const struct growth *growth; // that was still live at the failure, or null
    bool inputs_rise;            // with no growth, the steps themselves kept getting larger
    bool state_to_come;          // gradients were being accumulated, and the optimizer had not yet stepped
    uint64_t horizon, added;
};

void projection_make(struct projection *projection, const struct failing_step *step,
                     const struct growths *growths, uint64_t reserved);
void projection_free(struct projection *projection);

// For a replay of the whole projection, or of the failing step without growth or a reserve.
struct script projection_script(const struct projection *projection, const struct failing_step *step,
                                bool whole);

// The step's peak without the guess at what no earlier step has shown.
static inline uint64_t projection_known_need(const struct projection *projection)
{
    return projection->need - projection->reserve;
}
