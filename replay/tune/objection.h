#pragma once

// Why a candidate is kept apart from the ranking.
enum objection {
    OBJECTION_NONE,
    OBJECTION_FRAMEWORK,     // the framework has no such pool
    OBJECTION_NO_POOL,       // every request would be a driver call
    OBJECTION_MANAGED,       // the job uses managed memory, which this pool cannot give
    OBJECTION_VERSION,       // the framework may be too old for it
    OBJECTION_CONFLICT,      // with something else that the job uses
    OBJECTION_FIXED_SIZE,    // it cannot grow, and the trace does not show the whole job
    OBJECTION_SMALL_GAIN,    // over something simpler
    OBJECTION_MODEL,         // it leads by less than its model can be off
    OBJECTION_ADDRESS_ORDER, // it fits only where the driver places segments well
    OBJECTION_OTHER_RANK,    // runs out with it
    OBJECTION_BEHIND,        // early in a long trace it already took more than another does in all
};
