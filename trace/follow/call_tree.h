// The catalog's stacks and sites, worked out once for the followers that look at every allocation.
#pragma once

#include "trace/model/activities.h"

struct call_node {
    int32_t depth; // 0 for the root, which is no stack at all
    enum activity activity;
};

struct call_site {
    row_id node; // its place in the tree
    enum activity activity;
    bool follows_program; // it asked for this, if only through a library
    bool marks_steps;     // and the order of such allocations shows its own
    // As its framework has them. Either way, one call from a line may ask for one size many times.
    bool in_bursts, in_graphs;
    // Sites on one GPU that differ only in thread or stream have one source. They count from 0 on each GPU.
    int32_t source;
    // Of its allocations, as far as the loops have followed.
    uint64_t births, trimmed_births;
    int64_t first_event, last_event;
};

struct call_gpu {
    const struct site **sites, **sources; // the second has one site for each source
    bool has_stacks;
};

// The arrays go by row_id.
struct call_tree {
    const struct catalog *catalog;
    struct call_node *nodes;
    struct call_site *sites;
    struct call_gpu *gpus;
};

struct call_tree *call_tree_create(const struct catalog *catalog);
// It may be null.
void call_tree_free(struct call_tree *tree);

static inline struct call_site *call_site_of(const struct call_tree *tree, const struct site *site)
{
    return &tree->sites[site - tree->catalog->sites];
}

// Whether the node is one of these, or lies beneath one.
bool call_tree_beneath(const struct call_tree *tree, row_id node, const row_id *nodes);
