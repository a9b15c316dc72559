// The engine's state, shared by its parts.
#pragma once

#include "replay/device/handles.h"
#include "replay/engine.h"
#include "trace/accesses.h"

// A request that the strategy has served.
struct served {
    struct grant grant;
    struct request request;
    int64_t birth;
    bool held;
    ptrdiff_t pending_at; // in `pending`, or -1
    int64_t freed_event;
};

struct checkpoint {
    struct saved_segment *segments;
    struct checkpoint_block {
        struct allocation allocation;
        uint64_t extent;
        bool restored;
    } * blocks;
};

// What the recording says of the rest of the GPU.
struct surroundings {
    uint64_t total;
    uint64_t pool_held; // by the recorded pool, in the driver's eyes
    uint64_t managed;   // the part of that which can live on the host
    uint64_t outside;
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

struct engine {
    const struct catalog *catalog;
    const struct plan *plan;
    struct device device;
    void *pool;
    struct run_result *result;
    struct error *error;
    bool until_inexact, failed;

    struct served *served; // by slot
    size_t *pending;       // slots that are freed and wait for other streams
    struct served *due;    // complete in the recording, and not yet given back to the strategy
    uint64_t live;

    // The latest run of requests from one line: as near to a statement as a trace shows.
    row_id statement_line;
    int64_t statement_start;

    struct level recorded;
    bool recorded_release; // since the last request
    enum event_type recorded_growth;
    struct access_tracker *tracker; // null where accesses are not repeated
    struct placed {
        uint64_t address, real;
    } * placed; // each request's, by its tag less one
    struct checkpoint checkpoint;
    struct surroundings surroundings;
};

// engine.c
struct request request_at(const struct engine *engine, const struct site *site, uint64_t size);
void engine_hold(struct engine *engine, const struct allocation *allocation, struct grant grant);
void engine_trim(struct engine *engine, uint64_t private_pool);
// As a program that catches the error does: drops what the line has asked for so far, has the pool release
// its idle memory, and asks again. False where the line holds nothing.
bool engine_redo_statement(struct engine *engine, row_id line);
// Ends the replay at this event. Always false.
bool engine_end(struct engine *engine, enum outcome outcome, const struct event *event);

// checkpoint.c
void checkpoint_gather(struct checkpoint *checkpoint, const struct event *event);
// Gives the gathered state to the strategy, once. False where the replay has ended.
bool checkpoint_restore(struct engine *engine);
void checkpoint_free(struct checkpoint *checkpoint);

// outside.c
// Follows any event on the GPU. False where the replay has ended.
bool outside_follow(struct engine *engine, const struct event *event);
void outside_free(struct surroundings *around);

// probes.c
// Follows any event on the GPU, before the rest of the engine does. False where the replay has ended.
bool probes_follow(struct engine *engine, const struct event *event);
// The request just followed was served so.
void probes_note_grant(struct engine *engine, struct grant grant);
