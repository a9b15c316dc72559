// llama.cpp takes a few large buffers from the driver through ggml. Only their stacks tell them apart.
#pragma once

#include "trace/model/catalog.h"

#define GGML_WEIGHTS ROLE_PARAMETER
#define GGML_CACHE ROLE_KV_CACHE
#define GGML_COMPUTE ROLE_TEMPORARY
#define GGML_SCRATCH ROLE_WORKSPACE

// One of those, or ROLE_OTHER.
enum tensor_role ggml_role_of(const struct catalog *catalog, const struct site *site);
// "compute buffers"
const char *ggml_role_title(enum tensor_role role);

// In the tensor library itself.
bool frame_is_ggmls(const struct frame *frame);
// In llama.cpp's library, or in one of its own programs.
bool frame_is_llamas(const struct frame *frame);

bool site_in_ggml(const struct catalog *catalog, const struct site *site);
// Whether llama.cpp made the site's call, through ggml.
bool site_in_llama(const struct catalog *catalog, const struct site *site);
bool catalog_has_ggml(const struct catalog *catalog);
