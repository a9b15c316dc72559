// The ledger: one process's memory on one GPU, split by owner.
//
// Allocations are booked at their size. At each check, what the driver says beyond the books goes to the call
// that was being measured, or with no such call to `unexplained`. So that line is a measurement, and can be
// non-zero.
#pragma once

#include "trace/model/catalog.h"

enum owner {
    OWNER_POOL,
    OWNER_LIBRARY,
    OWNER_RESERVE, // of `record --rescue`
    OWNER_CONTEXT,
    OWNER_RECORDER,
    OWNER_CODE,
    OWNER_STACKS,
    OWNER_STREAMS,
    OWNER_GRAPHS,
    OWNER_ROUNDING, // the driver's pages and page tables, beyond the sizes asked for
    OWNER_UNEXPLAINED,
};

struct account {
    enum owner owner;
    row_id pool;
    const char *library;
    int64_t bytes, peak_bytes;
    // The call that took the most at once.
    struct {
        int64_t bytes;
        const struct site *site;
        const char *kernel;
    } largest;
};

struct ledger {
    struct account *accounts;
    int contexts;
    uint64_t pinned, managed; // beside the GPU's own memory
    // As of the last check.
    uint64_t checks, process_bytes, free_bytes, others_bytes;
    bool shared; // NVML could not tell processes apart, so process_bytes is the whole GPU's use
    // The highest at any check.
    uint64_t peak_process_bytes, peak_unexplained_bytes, peak_others_bytes;
};

void ledger_follow(struct ledger *ledger, const struct catalog *catalog, const struct event *event);
struct ledger ledger_copy(const struct ledger *ledger);
void ledger_free(struct ledger *ledger);

// Finds the account, or opens it. The pointer lasts until the next one is opened.
struct account *ledger_account(struct ledger *ledger, enum owner owner, row_id pool, const char *library);

// "kernel-stacks", for JSON, and "kernel stacks", for people.
const char *owner_key(enum owner owner);
const char *account_title(const struct account *account, const struct catalog *catalog);
