// The calls and variables by which users control a pool. Findings and `tune` give the same ones.
#pragma once

#include "trace/model/lines.h"

// The call that has the pool of this name release its idle memory, or null.
const char *control_release(const char *pool, bool python);

// Whether the pool of this name can be capped, and the line that caps it on a GPU of `capacity` bytes.
bool control_has_cap(const char *pool);
struct line_text control_cap(const char *pool, bool python, int ordinal, uint64_t limit, uint64_t capacity);

// Whether the pool's memory is managed, so that it can outgrow the GPU.
bool control_is_managed(const struct catalog *catalog, row_id pool);

struct rmm_choice {
    bool arena, managed;
    bool capped;      // a pool's maximum is its initial size
    const char *size; // in Python
};

// The line that gives RMM such a pool.
struct line_text control_rmm(struct rmm_choice choice);

// Each has two names, and the one that the process already sets is the one to change.
const char *control_pytorch_variable(const struct catalog *catalog, row_id process);
const char *control_jax_fraction_variable(const struct catalog *catalog, row_id process);
