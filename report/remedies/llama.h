// The flags that make one of llama.cpp's buffers smaller.
#pragma once

#include "trace/model/ggml.h"

// Appends to a growing array of sentences the ways to have at most `share` of that buffer on the GPU, the
// likeliest first. Each also keeps the weights to their own share.
void llama_remedies(const struct catalog *catalog, const struct site *site, enum tensor_role role,
                    double share, double weights_share, char ***fixes);
