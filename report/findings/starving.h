// What the findings about a call that starved outside a pool do alike.
#pragma once

#include "report/findings/findings.h"
#include "trace/follow/greedy_lines.h"

// starved_outside_pool.c
// The room to leave for the call.
uint64_t starving_headroom(const struct failure *failure);
// Another pool whose idle memory would have served it, or null.
const struct pool_state *starving_idle_pool(const struct failure *failure);
void starving_offer_release(const struct catalog *catalog, enum framework_id framework,
                            const struct site *site, struct finding *finding);
// Says what that pool held, and offers the fixes that leave the finding's bytes to the call.
CHECKED bool starving_offer_room(struct finding_context *context, const struct failure *failure,
                                 const struct pool_state *idle, struct finding *finding);

// rescued.c: offers `record --rescue` where that would get past the failure.
CHECKED bool starving_offer_rescue(struct finding_context *context, const struct failure *failure,
                                   const struct pool_state *idle, struct greedy_line greedy,
                                   struct finding *finding);
