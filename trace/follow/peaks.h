// How high each GPU, pool, kind of memory and site stood, and when.
#pragma once

#include "trace/follow/follower.h"

// A figure's highest value, and where it was first reached. `then` decides a tie.
struct high {
    uint64_t value, then;
    int64_t event, time_us;
};

struct gpu_peaks {
    struct level now; // of all its pools
    bool measured;
    uint64_t process_bytes;
    struct high held; // by the process, and of those moments the one with the most in use
    struct high requested, reserved, outside, others;
};

struct pool_peaks {
    bool counts; // see catalog_pool_counts
    struct level now;
    struct high requested, reserved, sampled;
    uint64_t waiting, waiting_at_peak; // of what is requested: freed, and waiting for other streams
};

// One kind of driver memory or handle, over all processes.
struct kind_peaks {
    uint64_t allocations, live_bytes;
    struct high live;
};

struct site_peaks {
    int64_t first_event;
    struct high largest; // of its allocations
};

// The arrays go by row_id.
struct peaks {
    const struct catalog *catalog;
    struct gpu_peaks *gpus;
    struct pool_peaks *pools;
    struct site_peaks *sites;
    struct kind_peaks kinds[KIND_COUNT];
};

struct follower peaks_start(struct peaks *peaks, const struct catalog *catalog);
void peaks_mark(const struct peaks *peaks, struct marks *marks);
void peaks_free(struct peaks *peaks);
