// Each kind of finding is one file that defines its descriptor, and one row in findings.c.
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
    const struct gpu_failures *failures;
    struct error *error;
    void **evidence;                 // by kind
    const struct finding_kind *kind; // whose detector is running
    bool explained[2];               // whether an earlier detector has accounted for each of the two failures
};

struct finding_kind {
    const char *name;
    // Optional. `watch` sets up so many zeroed bytes from what the first pass found, and returns the follower
    // that gathers the evidence in the second, or none. `forget` frees what is in them.
    size_t evidence_size;
    struct follower (*watch)(const struct finding_context *context, void *evidence);
    void (*forget)(void *evidence);
    // False only where the trace cannot be read.
    bool (*detect)(struct finding_context *context, void *evidence);
    enum finding_needs needs;
};

// Returns a context for each GPU, whose followers are to have one pass before detection.
struct finding_context *findings_start(struct trace *trace, struct report *report,
                                       struct followers *followers, struct error *error);
CHECKED bool findings_detect(struct report *report, struct finding_context *contexts);
void findings_end(struct finding_context *contexts);

// One of the running detector's kind. The pointer lasts until the next finding is added. `site` may be null.
struct finding *finding_add(struct finding_context *context, enum severity severity, const struct site *site,
                            uint64_t bytes, const char *format, ...) PRINTF_LIKE(5);

// Whether the failure happened, the job did not survive it, and it still wants a diagnosis.
bool context_is_open(const struct finding_context *context, const struct failure *failure);
// Makes the finding the failure's diagnosis.
void context_close(struct finding_context *context, const struct failure *failure, struct finding *finding);

// The GPU's pool whose framework has allocator settings to choose from, or 0.
row_id context_settable_pool(const struct finding_context *context);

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
void pool_size_offer_larger(const struct finding_context *context, const struct event *cause,
                            const struct pool_state *state, uint64_t size, struct finding *finding);
// Whether the call is a pool's constructor; and if so, offers a size that it would have got.
bool site_makes_pool(const struct site *site);
void pool_size_offer_first(const struct event *cause, struct finding *finding);

// pinned_rounding.c: whether an allocation of this size is a block of PyTorch's pinned allocator.
bool site_pins_for_pytorch(const struct catalog *catalog, const struct site *site, uint64_t size);

// What findings say alike.
// The call that the user saw fail.
const struct site *failure_site(const struct failure *failure);
// Whether the GPU had room, and only the pool's own limit stood in the way.
bool failure_is_at_limit(const struct catalog *catalog, const struct failure *failure);
// "CUBLAS_STATUS_ALLOC_FAILED"
struct line_text failure_status(const struct failure *failure);
// "PyTorch's pool held 78.4 GiB: 41.0 GiB live, ..."
void say_pool_state(const struct catalog *catalog, const struct pool_state *state, struct finding *finding);
// "HEADING: 2 GiB at a.py:1, 1 GiB at b.py:2", where the trace has lines
void say_held_lines(const struct catalog *catalog, const char *heading, const struct held_line *holders,
                    struct finding *finding);
