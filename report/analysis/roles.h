// Each request's role: its label's, or in a trace with no labels, what its stack and its lifetime show.
#pragma once

#include "trace/follow/call_tree.h"
#include "trace/follow/follower.h"

struct judged_request {
    struct allocation allocation;
    uint64_t ordinal; // among the requests of all pools, from 0 in the order of their births
    int64_t end;      // the event that completed it; INT64_MAX for none
    enum tensor_role role;
};

// A lifetime is known only once it is over, so requests come in no order, and the last at roles_finish.
typedef void role_listener(void *context, const struct judged_request *request);

struct follower roles_start(const struct call_tree *tree, role_listener *listener, void *context);
void roles_finish(struct follower follower);

// Whether roles come from stacks and lifetimes. Those are known only for PyTorch and llama.cpp.
bool roles_are_inferred(const struct catalog *catalog);
