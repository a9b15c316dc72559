// Sends one pool's requests to a strategy on a device, and repeats the memory outside the pool as it was.
#pragma once

#include "replay/engine/spec.h"
#include "trace/follow/follower.h"

struct engine;

// The spec is copied; the catalog, the backend and the spec's `config` must outlive the engine. Anything that
// goes wrong is reported by engine_finish.
struct engine *engine_create(const struct catalog *catalog, const struct replay_spec *spec,
                             struct backend *backend, enum placement placement);

// Takes the next event on the pool's GPU. False once it wants no more, as after a failure; it ignores any
// that still come.
//
// Events may be made up. Their sites must be the catalog's, and their numbers must rise, from beyond any
// trimmed history. Memory is usable again after its EVENT_FREE and its EVENT_COMPLETE. A failed request that
// gets its memory gives it straight back, so to keep it, send an EVENT_ALLOCATE in the failure's place.
event_visitor engine_follow;
struct follower engine_follower(struct engine *engine);

// No allocation so far has had this slot or a higher one, so made-up ones can start here.
size_t engine_unused_slot(const struct engine *engine);

// Frees the engine, whether or not this succeeds.
CHECKED bool engine_finish(struct engine *engine, struct run_result *result, struct error *error);

// All of the above, over the trace's own events.
CHECKED bool engine_run(struct trace *trace, const struct replay_spec *spec, struct backend *backend,
                        enum placement placement, struct run_result *result, struct error *error);
