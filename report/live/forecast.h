// How fast each growth of a running job goes, and when it will have filled the GPU.
#pragma once

#include "report/report.h"
#include "trace/model/lines.h"

struct forecast {
    const struct gpu_report *gpu;
    const struct growth *growth;
    const struct finding *finding; // null where the growth is not taken for a leak
    // The pace is that of the later half of the turns, past any warm-up.
    struct forecast_mark {
        uint64_t turn;
        int64_t event, time_us;
        struct level level;
    } marks[3]; // the first turn, the middle one and the last
    // Since the middle one: the most in use, the requests, and those of them that are copies.
    uint64_t highest, requests, copies;
    // Known after the pass.
    double bytes_a_second, seconds_left;
    uint64_t room;
    row_id limited_pool; // whose limit is that room, if it is not the GPU's
    bool is_pressing;    // enough is known, and enough at stake, to warn of it
};

struct forecasts {
    const struct report *report;
    struct forecast *all; // after the pass, only those that still go on, and the soonest first
    struct level *levels; // by GPU
};

// Takes one more pass over the report's trace. The follower is empty where nothing grows.
struct follower forecasts_start(struct forecasts *forecasts, const struct report *report);
// The trace has all events up to `now_us`, by its own clock.
void forecasts_finish(struct forecasts *forecasts, int64_t now_us);
void forecasts_free(struct forecasts *forecasts);

// "the GPU is full in about 40 minutes"
struct line_text forecast_text(const struct catalog *catalog, const struct forecast *forecast);
