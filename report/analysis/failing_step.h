// The step in which a request failed, with the steps before it and all that was live.
#pragma once

#include "trace/follow/attempts.h"
#include "trace/follow/holdings.h"

// A birth or a free in the pool that failed.
struct move {
    const struct site *site; // of the allocation
    int64_t birth;
    uint64_t size;
    bool frees;
};

struct step_record {
    struct turn turn;
    uint64_t base; // live as it started
    struct move *moves;
    bool too_long; // to keep
};

struct live_request {
    int64_t key; // its birth
    const struct site *site;
    uint64_t size;
};

struct failing_step {
    const struct call_tree *tree;
    const struct attempts *attempts;
    const struct failed_attempt *attempt; // null where no request failed
    struct step_record now;               // its moves end with the request that failed
    struct step_record before[2];         // the later first; with no start where there is none
    struct live_request *live;            // a hash map
    uint64_t live_bytes;
    uint64_t earlier_peak; // of the steps before it, since any earlier failure
    // How many of its loop's turns had more live than any before, and the peak of the second such.
    uint64_t record_turns, second_peak;
    int64_t next_turn; // after the latest of them
                       // The first sizeable request of each of the attempts' `kept`, and the first after it.
    struct attempt_sizes {
        uint64_t first, next;
    } * sizes;
};

struct follower failing_step_start(struct failing_step *step, const struct attempts *attempts);
void failing_step_free(struct failing_step *step);

// What the live requests are, by what made them and when.
enum part {
    PART_WEIGHTS,
    PART_CHECKPOINT,
    PART_GRADIENTS,
    PART_OPTIMIZER_STATE,
    PART_OPTIMIZER_TEMPORARIES,
    PART_ACTIVATIONS, // all else that a step with a model has made so far
    PART_OTHER,
    PART_COUNT,
};

struct part_total {
    uint64_t bytes;
    const struct site *largest; // of its sites
};

const char *part_title(enum part part);
enum part failing_step_part_of(const struct failing_step *step, const struct site *site, int64_t birth);
// The request that failed counts too.
void failing_step_parts(const struct failing_step *step, struct part_total parts[PART_COUNT]);
