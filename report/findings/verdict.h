// What the findings that explain a failed request do alike.
#pragma once

#include "report/findings/findings.h"
#include "report/remedies/troubles.h"

// The pool that refused the request, at that moment.
const struct pool_state *verdict_pool(const struct finding_context *context);
// Whether a replay can tell what that pool would do under other settings.
bool verdict_can_simulate(const struct finding_context *context);

// Simulates the failed request's pool through the whole projection, or through what is known of the failing
// step.
CHECKED bool verdict_simulate(struct finding_context *context, struct replay_spec spec, bool whole,
                              struct run_result *result);

// The most that any growth still held at the failure.
uint64_t verdict_grown_bytes(const struct finding_context *context);

// "step 10", or "the first step"
struct short_text verdict_step_text(const struct finding_context *context);
// "the pool's limit of 2 GiB", or "the 78 GiB that the pool could have"
struct line_text verdict_room_text(const struct finding_context *context);

// Says what the likeliest setting would do for a failure that it does not mend.
CHECKED bool verdict_say_settings(struct finding_context *context, struct finding *finding);
// Makes the finding the request's diagnosis, and adds the pool's state and the request's stack.
void verdict_close(struct finding_context *context, struct finding *finding);
// Where the pool's limit is all that stands in the way, offers one that carries the projection.
CHECKED bool verdict_offer_limit(struct finding_context *context, struct finding *finding);
