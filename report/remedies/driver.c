#include "report/remedies/remedies.h"

const struct remedies driver_remedies = {
    .ways = {{"async", "cudaMallocAsync(&pointer, size, stream); // and cudaFreeAsync"},
             {"direct", "cudaMalloc(&pointer, size); // and cudaFree"}},
    .release = "cudaMemPoolTrimTo(pool, 0)",
};
