// The replay's own pool: a strategy on a device, the requests that it holds, and how it has fared.
#pragma once

#include "replay/engine/spec.h"

struct replayed_pool {
    const struct catalog *catalog;
    const struct replay_spec *spec;
    struct run_result *result;
    struct device device;
    struct allocator allocator;
    uint64_t live;
    uint64_t now_us;
    bool released; // the recorded pool gave memory back since the last request

    // The rest is replayed.c's alone.
    struct served *served; // by slot
    size_t *pending;       // slots that are freed and wait for other streams
    struct served *due;    // complete in the recording, and not yet given back to the strategy
    bool returning;        // those are being given back
    // The latest run of requests from one line: as near to a statement as a trace shows.
    row_id statement_line;
    int64_t statement_start;
};

// It must not move afterwards. The allocator is still to be created.
void replayed_init(struct replayed_pool *replayed, const struct catalog *catalog,
                   const struct replay_spec *spec, struct backend *backend, enum placement placement,
                   struct run_result *result);
// Completes the result, and frees all else. The device still says whether it broke.
void replayed_finish(struct replayed_pool *replayed);

struct gpumem_request replayed_request_at(const struct replayed_pool *replayed, const struct site *site,
                                          uint64_t size);
void replayed_hold(struct replayed_pool *replayed, const struct allocation *allocation,
                   struct gpumem_grant grant);

// Each follows one event of the recorded pool, which then reserved `recorded` bytes. False where the replay
// has ended.
bool replayed_request(struct replayed_pool *replayed, const struct event *event, uint64_t recorded,
                      struct gpumem_grant *grant);
bool replayed_failed_request(struct replayed_pool *replayed, const struct event *event, uint64_t recorded);
void replayed_free(struct replayed_pool *replayed, const struct event *event);
void replayed_complete(struct replayed_pool *replayed, const struct event *event);
void replayed_follow_statement(struct replayed_pool *replayed, const struct event *event);

// Gives the strategy the frees that are complete.
void replayed_return_due(struct replayed_pool *replayed);
void replayed_release_idle(struct replayed_pool *replayed, uint64_t private_pool);
// As a program that catches the error does: drops what the line has asked for so far, has the pool release
// its idle memory, and asks again. False where the line holds nothing.
bool replayed_redo_statement(struct replayed_pool *replayed, row_id line);

// Ends the replay at this event. Always false.
bool replayed_end(struct replayed_pool *replayed, enum outcome outcome, const struct event *event);
// The failure's status is this event's.
void replayed_take_status(struct replayed_pool *replayed, const struct event *event);
