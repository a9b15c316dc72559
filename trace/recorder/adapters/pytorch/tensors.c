#include "trace/recorder/adapters/pytorch/tensors.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/uio.h>
#include <unistd.h>

#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"

enum {
    DEVICE_CUDA = 1,
    MOST_EXPORTS = 1 << 14,
};

// The starts of StorageImpl, of TensorImpl, and of a pybind11 object around a SavedVariable.
struct storage {
    uint64_t header[2];
    uint64_t address, deleter, context;
    int8_t device_type;
    uint64_t size;
};

struct tensor {
    uint64_t header[2];
    const struct storage *storage;
};

struct saved_tensor {
    uint64_t header[2];
    const struct tensor *const *variable;
};

static atomic_bool layout_known, exports;
static _Atomic uint64_t exported[MOST_EXPORTS];

// A wrong address fails here, where a plain read would crash.
static bool peek(void *to, const void *from, size_t size)
{
    return process_vm_readv(getpid(), &(struct iovec){to, size}, 1, &(struct iovec){(void *)from, size}, 1,
                            0) == (ssize_t)size;
}

static bool peek_storage(const struct tensor *tensor, struct storage *storage)
{
    struct tensor copy;
    return peek(&copy, tensor, sizeof copy) && copy.storage && peek(storage, copy.storage, sizeof *storage) &&
           storage->device_type == DEVICE_CUDA;
}

bool tensors_learn_layout(const void *tensor, uint64_t address, uint64_t size)
{
    int saved_errno = errno;
    struct storage storage;
    layout_known = peek_storage(*(const struct tensor *const *)tensor, &storage) &&
                   storage.address == address && storage.size == size;
    errno = saved_errno;
    return layout_known;
}

static const struct storage *storage_of(const struct tensor *tensor)
{
    const struct storage *storage = layout_known && tensor ? tensor->storage : NULL;
    return storage && storage->device_type == DEVICE_CUDA ? storage : NULL;
}

uint64_t tensor_memory(const void *tensor)
{
    const struct storage *storage = storage_of(*(const struct tensor *const *)tensor);
    return storage ? storage->address : 0;
}

static _Atomic uint64_t *export_slot(uint64_t address)
{
    return &exported[spool_mix(0, address) % MOST_EXPORTS];
}

void tensors_notice_export(uint64_t address)
{
    exports = true;
    *export_slot(address) = address;
}

void tensors_notice_free(uint64_t address)
{
    if (atomic_load_explicit(&exports, memory_order_relaxed))
        atomic_compare_exchange_strong(export_slot(address), &address, 0);
}

// The rest is for the shim. Each gives an address or 0, and the first two its size.

EXPORTED uint64_t gpumem_torch_memory(const struct tensor *tensor, uint64_t *size)
{
    const struct storage *storage = storage_of(tensor);
    *size = storage ? storage->size : 0;
    return storage ? storage->address : 0;
}

// Python's own way to a saved tensor runs its unpack hook. A backward pass on another thread may free it
// meanwhile.
EXPORTED uint64_t gpumem_torch_saved_memory(const struct saved_tensor *saved, uint64_t *size)
{
    struct saved_tensor copy;
    const struct tensor *tensor;
    struct storage storage;
    if (!layout_known || !peek(&copy, saved, sizeof copy) ||
        !peek((void *)&tensor, copy.variable, sizeof(void *)) || !peek_storage(tensor, &storage))
        return 0;
    *size = storage.size;
    return storage.address;
}

// Steps through them, from a cursor that starts at 0.
EXPORTED uint64_t gpumem_torch_next_export(uint64_t *cursor)
{
    uint64_t address = 0;
    while (exports && !address && *cursor < MOST_EXPORTS)
        address = exported[(*cursor)++];
    return address;
}
