// What a pool's live requests are at one moment: by role, by module, one by one, and by holder.
#pragma once

#include "report/analysis/module_names.h"
#include "report/analysis/roles.h"

struct module_bytes {
    const char *path, *class;
    uint64_t bytes;
    uint64_t roles[ROLE_COUNT];
};

// Tensors that are alike, as those of repeated layers are.
struct tensor_group {
    struct tensor_likeness {
        const char *module, *operation; // the first is folded
        int64_t role;
        row_id shape, line; // the second only where there is no module
    } key;
    const struct site *site; // of one of them
    uint64_t bytes, count;
};

struct site_bytes {
    const struct site *key;
    uint64_t value;
};

// Each growing array has the largest first.
struct contents {
    row_id gpu, pool; // with no pool, all of the GPU's
    int64_t event;
    uint64_t bytes;
    bool labelled, inferred;    // some request has a label; some request has a role without one
    bool of_ggml;               // those roles are llama.cpp's buffers
    uint64_t roles[ROLE_COUNT]; // they sum to the pool's live bytes
    struct module_bytes *modules;
    struct tensor_group *groups;
    struct allocation *tensors; // only the largest
    struct site_bytes *sites;   // a hash map, without workspaces
    // As the nearest walk found them, which may be a little before or after the moment.
    const struct holder_chain **holders;
};

// Fills in a growing array of contents whose GPU, pool and event are set. Finish it after the pass.
struct follower contents_start(const struct call_tree *tree, const struct module_names *names,
                               struct contents **wanted);
void contents_finish(struct follower follower);
void contents_free(struct contents *contents);

// Whether any request has a role but `other`.
bool contents_has_roles(const struct contents *contents);

enum contents_split {
    SPLIT_ROLE,
    SPLIT_MODULE,
    SPLIT_OPERATOR,
};

struct contents_part {
    const char *name; // null for what has no module, or no operator
    uint64_t bytes;
};

// Splits the requests of one role, or with ROLE_COUNT all. It is a growing array, with the largest first.
struct contents_part *contents_split(const struct contents *contents, enum contents_split by,
                                     enum tensor_role only);
