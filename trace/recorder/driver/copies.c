#include "trace/recorder/driver/copies.h"

#include <stdlib.h>
#include <string.h>

#include "lib/text.h"
#include "trace/recorder/driver/newer_calls.h"

struct extent {
    uint64_t width, height, depth; // in bytes, rows and layers
};

// One end of a copy: a box in memory that has rows of `pitch` bytes, and layers of `rows`.
struct side {
    CUmemorytype type;
    uint64_t base, pitch, rows, x, y, z;
};

static void take_line(struct range_taker taker, uint64_t address, uint64_t size)
{
    if (size)
        taker.take(taker.context, address, size);
}

static void take_box(struct range_taker taker, struct side side, struct extent extent)
{
    if (side.type == CU_MEMORYTYPE_HOST || side.type == CU_MEMORYTYPE_ARRAY || !extent.width ||
        !extent.height || !extent.depth)
        return;
    uint64_t pitch = side.pitch ? side.pitch : extent.width,
             layer = pitch * (side.rows ? side.rows : extent.height);
    take_line(taker, side.base + side.z * layer + side.y * pitch + side.x,
              (extent.depth - 1) * layer + (extent.height - 1) * pitch + extent.width);
}

#define SIDE_2D(copy, end)                                                                                   \
    .type = (copy)->end##MemoryType, .base = (copy)->end##Device, .pitch = (copy)->end##Pitch,               \
    .x = (copy)->end##XInBytes, .y = (copy)->end##Y
#define SIDE_3D(copy, end) SIDE_2D(copy, end), .rows = (copy)->end##Height, .z = (copy)->end##Z

static void read_2d(const CUDA_MEMCPY2D *copy, struct range_taker taker)
{
    struct extent extent = {copy->WidthInBytes, copy->Height, 1};
    take_box(taker, (struct side){SIDE_2D(copy, dst)}, extent);
    take_box(taker, (struct side){SIDE_2D(copy, src)}, extent);
}

// A copy between peers has the same layout.
void copies_read_3d(const CUDA_MEMCPY3D *copy, struct range_taker taker)
{
    struct extent extent = {copy->WidthInBytes, copy->Height, copy->Depth};
    take_box(taker, (struct side){SIDE_3D(copy, dst)}, extent);
    take_box(taker, (struct side){SIDE_3D(copy, src)}, extent);
}

void copies_read_fill(const CUDA_MEMSET_NODE_PARAMS *fill, struct range_taker taker)
{
    take_box(taker, (struct side){.base = fill->dst, .pitch = fill->pitch},
             (struct extent){fill->width * fill->elementSize, fill->height, 1});
}

static void take_operand(struct range_taker taker, const struct batched_operand *operand,
                         struct extent extent)
{
    if (operand->type == BATCHED_OPERAND_POINTER)
        take_box(taker,
                 (struct side){
                     .base = operand->pointer, .pitch = operand->row_length, .rows = operand->layer_height},
                 extent);
}

// Beside an array it counts in that array's elements, so it touches at least these bytes.
static void read_batched(const struct batched_copy *copies, size_t count, struct range_taker taker)
{
    for (const struct batched_copy *copy = copies; copy < copies + count; copy++) {
        struct extent extent = {copy->width, copy->height, copy->depth};
        take_operand(taker, &copy->destination, extent);
        take_operand(taker, &copy->source, extent);
    }
}

// The name goes on as "32Async" or "2D8_v2", with the bits of an element.
static void read_fill(const char *name, const void *parameters, struct range_taker taker)
{
    if (text_starts(name, "2D")) {
        const cuMemsetD2D8_v2_params *fill = parameters;
        take_box(taker, (struct side){.base = fill->dstDevice, .pitch = fill->dstPitch},
                 (struct extent){fill->Width * strtoul(name + 2, NULL, 10) / 8, fill->Height, 1});
    } else {
        const cuMemsetD8_v2_params *fill = parameters;
        take_line(taker, fill->dstDevice, fill->N * strtoul(name, NULL, 10) / 8);
    }
}

// The name is what follows "cuMemcpy". A call's variants differ only in their last parameters.
static void read_copy(const char *name, const void *parameters, struct range_taker taker)
{
    if (text_starts(name, "3DBatch")) {
        const cuMemcpy3DBatchAsync_params *batch = parameters;
        read_batched((const void *)batch->opList, batch->numOps, taker);
    } else if (text_starts(name, "3DWithAttributes")) {
        read_batched((const void *)((const cuMemcpy3DWithAttributesAsync_params *)parameters)->op, 1, taker);
    } else if (text_starts(name, "3D")) {
        copies_read_3d(((const cuMemcpy3D_v2_params *)parameters)->pCopy, taker);
    } else if (text_starts(name, "2D")) {
        read_2d(((const cuMemcpy2D_v2_params *)parameters)->pCopy, taker);
    } else if (text_starts(name, "Batch")) {
        const cuMemcpyBatchAsync_params *batch = parameters;
        for (size_t i = 0; i < batch->count; i++) {
            take_line(taker, batch->dsts[i], batch->sizes[i]);
            take_line(taker, batch->srcs[i], batch->sizes[i]);
        }
    } else if (text_starts(name, "Peer")) {
        const cuMemcpyPeer_params *copy = parameters;
        take_line(taker, copy->dstDevice, copy->ByteCount);
        take_line(taker, copy->srcDevice, copy->ByteCount);
    } else if (text_starts(name, "DtoA")) {
        const cuMemcpyDtoA_v2_params *copy = parameters;
        take_line(taker, copy->srcDevice, copy->ByteCount);
    } else if (text_starts(name, "AtoD")) {
        const cuMemcpyAtoD_v2_params *copy = parameters;
        take_line(taker, copy->dstDevice, copy->ByteCount);
    } else if (!text_has(name, "Ato") && !text_has(name, "toA")) {
        const cuMemcpy_params *copy = parameters;
        take_line(taker, copy->dst, text_has(name, "toH") ? 0 : copy->ByteCount);
        take_line(taker, copy->src, text_has(name, "Hto") ? 0 : copy->ByteCount);
    }
}

void copies_read_call(const char *name, const void *parameters, struct range_taker taker)
{
    if (text_starts(name, "cuMemsetD"))
        read_fill(name + strlen("cuMemsetD"), parameters, taker);
    else if (text_starts(name, "cuMemcpy"))
        read_copy(name + strlen("cuMemcpy"), parameters, taker);
}
