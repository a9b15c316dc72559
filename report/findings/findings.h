// Each kind of finding is one file with one detector, and one row in findings.c.
#pragma once

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "replay/replay.h"
#include "report/report.h"
#include "trace/follow/failures.h"
#include "trace/model/lines.h"

// A detector looks at one GPU of one process at a time.
struct finding_context {
    struct trace *trace;
    const struct catalog *catalog;
    struct report *report;
    const struct gpu_report *gpu;
    const struct gpu_failures *survey;
    struct error *error;
    bool explained[2]; // whether an earlier detector has accounted for each of the two failures
};

// False only where the trace cannot be read.
typedef bool detector(struct finding_context *context);

detector find_stale_pointer, find_illegal_address, find_starved_outside_pool, find_fragmentation,
    find_out_of_capacity, find_allocator_unsupported, find_leak, find_hidden_memory, find_stream_cache,
    find_setting_ignored, find_other_process, find_stray_context, find_pinned_rounding, find_unfreed;

CHECKED bool findings_detect(struct trace *trace, struct report *report, struct error *error);

// The pointer lasts until the next finding is added. `site` may be null.
struct finding *finding_add(struct finding_context *context, const char *kind, enum severity severity,
                            const struct site *site, uint64_t bytes, const char *format, ...) PRINTF_LIKE(6);

// Whether the failure happened and still wants a diagnosis; and marks it as having one.
bool context_is_open(const struct finding_context *context, const struct failure *failure);
void context_close(struct finding_context *context, const struct failure *failure);

// The GPU's pool of this name, or 0.
row_id context_pool(const struct finding_context *context, const char *name);

// Adds the command that replays one of this GPU's pools, or with 0 its usual one, with these options.
void finding_offer_replay(const struct finding_context *context, struct finding *finding, row_id pool,
                          const char *format, ...) PRINTF_LIKE(4);

// pool_size.c, for a pool that is sized once. Each finds a size that gets past the failure, or 0.
// One that leaves `headroom` to a call outside it:
CHECKED bool pool_size_smaller(struct finding_context *context, const struct event *cause,
                               const struct pool_state *state, uint64_t headroom, uint64_t *size);
// One that serves its own request:
CHECKED bool pool_size_larger(struct finding_context *context, const struct event *cause,
                              const struct pool_state *state, uint64_t *size);
void pool_size_offer(const struct finding_context *context, row_id pool, uint64_t size,
                     struct finding *finding);
// Whether the call is a pool's constructor; and if so, offers a size that it would have got.
bool site_makes_pool(const struct site *site);
void pool_size_offer_first(const struct event *cause, struct finding *finding);

// What findings say alike.
// The call that the user saw fail.
const struct site *failure_site(const struct failure *failure);
// "CUBLAS_STATUS_ALLOC_FAILED"
struct line_text failure_status(const struct failure *failure);
// "PyTorch's pool held 78.4 GiB: 41.0 GiB live, ..."
void say_pool_state(const struct catalog *catalog, const struct pool_state *state, struct finding *finding);
// "HEADING: 2 GiB at a.py:1, 1 GiB at b.py:2", where the trace has lines
void say_holders(const struct catalog *catalog, const char *heading, const struct holder *holders,
                 struct finding *finding);
