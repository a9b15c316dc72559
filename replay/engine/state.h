// The engine's state, shared by its parts.
#pragma once

#include "replay/device/handles.h"
#include "replay/engine/engine.h"
#include "replay/engine/trimmed.h"
#include "trace/follow/accesses.h"

// A request that the strategy has served.
struct served {
    struct gpumem_grant grant;
    struct gpumem_request request;
    int64_t birth;
    bool held;
    ptrdiff_t pending_at; // in `pending`, or -1
    int64_t freed_event;
};

struct checkpoint {
    struct gpumem_saved_segment *segments;
    struct checkpoint_block {
        struct allocation allocation;
        uint64_t extent;
        bool restored;
    } * blocks;
};

// What the recording says of the rest of the GPU.
struct outside_memory {
    uint64_t total;
    uint64_t pool_held; // by the recorded pool, in the driver's eyes
    uint64_t managed;   // the part of that which can live on the host
    uint64_t outside;
    uint64_t others;   // held by other processes, where the spec leaves them out
    const char *entry; // the library entry point that is running, and `outside` when it began
    uint64_t before_entry;
    bool starved; // the last failure was a driver call's
    struct real_handle {
        int64_t key; // its birth
        void *handle;
        struct real_creator creator;
    } * handles;
    bool measured; // the trace has the driver's own figures
};

struct pool_life {
    const char *settings;   // the latest
    enum event_type growth; // how it last grew under those
    bool announced;         // they are a new pool's, which has not shown yet
    bool started;
};

struct engine {
    const struct catalog *catalog;
    const struct replay_spec *spec;
    struct device device;
    struct allocator allocator;
    struct run_result *result;
    struct error *error;
    bool until_inexact, failed;

    struct served *served; // by slot
    size_t *pending;       // slots that are freed and wait for other streams
    struct served *due;    // complete in the recording, and not yet given back to the strategy
    bool returning;        // those are being given back
    uint64_t live;
    uint64_t now_us;

    // The latest run of requests from one line: as near to a statement as a trace shows.
    row_id statement_line;
    int64_t statement_start;

    struct level recorded;
    bool released; // by the recorded pool, since the last request
    struct pool_life life;
    struct access_tracker *tracker; // null where accesses are not repeated
    struct placed {
        uint64_t address, real;
    } * placed; // each request's, by its tag less one
    struct checkpoint checkpoint;
    struct thin_history thin;
    struct outside_memory outside_memory;
};

// engine.c
struct gpumem_request request_at(const struct engine *engine, const struct site *site, uint64_t size);
void engine_hold(struct engine *engine, const struct allocation *allocation, struct gpumem_grant grant);
void engine_release_idle(struct engine *engine, uint64_t private_pool);
// As a program that catches the error does: drops what the line has asked for so far, has the pool release
// its idle memory, and asks again. False where the line holds nothing.
bool engine_redo_statement(struct engine *engine, row_id line);
// Ends the replay at this event. Always false.
bool engine_end(struct engine *engine, enum outcome outcome, const struct event *event);

// recorded.c
// False, in each, where the replay has ended.
// Gives the engine a new, empty pool.
bool recorded_renew(struct engine *engine, const struct gpumem_strategy *strategy);
// At the first sign of the recorded pool, starts ours.
bool recorded_start(struct engine *engine, const struct event *event);
bool recorded_settings(struct engine *engine, const struct event *event);
bool recorded_growth(struct engine *engine, const struct event *event);
bool recorded_release(struct engine *engine, const struct event *event);

// checkpoint.c
// Takes note of an event of the checkpoint. True where that is all there is to do with it.
bool checkpoint_gather(struct engine *engine, const struct event *event);
// Gives the gathered state to the strategy, once. False where the replay has ended.
bool checkpoint_restore(struct engine *engine);
void checkpoint_free(struct checkpoint *checkpoint);

// outside.c
// Follows any event on the GPU. False where the replay has ended.
bool outside_follow(struct engine *engine, const struct event *event);
void outside_free(struct outside_memory *around);

// probes.c
// Follows any event on the GPU, before the rest of the engine does. False where the replay has ended.
bool probes_follow(struct engine *engine, const struct event *event);
// The request just followed was served so.
void probes_note_grant(struct engine *engine, struct gpumem_grant grant);
