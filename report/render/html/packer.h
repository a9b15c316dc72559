// A run of numbers for the page: each a varint, deflated together, and written in base64.
#pragma once

#include <stdint.h>
#include <zlib.h>

#include "report/render/json.h"

// It must stay where it is once started.
struct packer {
    z_stream deflater;
    uint8_t *waiting, *packed; // growing arrays
};

void packer_start(struct packer *packer);
void packer_put(struct packer *packer, uint64_t number);
// 0, -1, 1, -2 ... as 0, 1, 2, 3 ...
void packer_put_change(struct packer *packer, int64_t change);

uint64_t packer_packed_bytes(const struct packer *packer);
uint64_t packer_unpacked_bytes(const struct packer *packer);

// Adds the numbers to the object, and frees the packer.
void packer_finish(struct packer *packer, cJSON *object, const char *key);
