#include <fcntl.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "standin.h"

struct record {
    uint64_t address, size, cost;
    int gpu, references;
    uint64_t handle; // behind a mapping
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *allocations, *mappings;
static uint64_t own_used[STANDIN_MOST_GPUS], *used = own_used;
// A process's memory stays on it after that has ended.
static struct machine {
    uint64_t id, count, used[64][STANDIN_MOST_GPUS];
} * machine;
static uint64_t next_address = UINT64_C(0x7f0000000000);

__attribute__((constructor)) static void join_machine(void)
{
    const char *path = getenv("STANDIN_MACHINE");
    if (!path)
        return;
    struct stat facts;
    int file = open(path, O_RDWR | O_CREAT, 0600);
    if (file < 0 || ftruncate(file, sizeof *machine) != 0 || fstat(file, &facts) != 0 ||
        (machine = mmap(NULL, sizeof *machine, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)) == MAP_FAILED)
        abort();
    close(file);
    machine->id = facts.st_ino;
    used = machine->used[__atomic_fetch_add(&machine->count, 1, __ATOMIC_RELAXED)];
}

uint64_t standin_machine_id(void)
{
    return machine ? machine->id : 0;
}

uint64_t standin_others(int gpu)
{
    uint64_t bytes = standin_setting("STANDIN_OTHERS", 0);
    for (uint64_t i = 0; machine && i < machine->count; i++)
        bytes += machine->used[i] == used ? 0 : machine->used[i][gpu];
    return bytes;
}

static int by_address(const void *a, const void *b)
{
    uint64_t one = ((const struct record *)a)->address, two = ((const struct record *)b)->address;
    return (one > two) - (one < two);
}

static struct record *find(void **tree, uint64_t address)
{
    struct record **found = tfind(&(struct record){.address = address}, tree, by_address);
    return found ? *found : NULL;
}

static void add(void **tree, struct record record)
{
    struct record *copy = malloc(sizeof *copy);
    if (!copy)
        abort();
    *copy = record;
    if (!tsearch(copy, tree, by_address))
        abort();
}

static void drop(void **tree, struct record *record)
{
    tdelete(record, tree, by_address);
    free(record);
}

static CUresult unlock(CUresult status)
{
    pthread_mutex_unlock(&lock);
    return status;
}

uint64_t standin_capacity(void)
{
    return standin_setting("STANDIN_CAPACITY", 16384 * MIB);
}

uint64_t standin_used(int gpu)
{
    return __atomic_load_n(&used[gpu], __ATOMIC_RELAXED);
}

static CUresult charge(int64_t bytes)
{
    int gpu = standin_gpu();
    if (gpu < 0)
        return CUDA_ERROR_INVALID_CONTEXT;
    if (bytes > 0 && used[gpu] + (uint64_t)bytes + standin_others(gpu) > standin_capacity())
        return CUDA_ERROR_OUT_OF_MEMORY;
    used[gpu] += (uint64_t)bytes;
    return CUDA_SUCCESS;
}

CUresult standin_charge(int64_t bytes)
{
    pthread_mutex_lock(&lock);
    return unlock(charge(bytes));
}

CUresult standin_take(void *result, uint64_t size, uint64_t cost)
{
    pthread_mutex_lock(&lock);
    CUresult status = charge((int64_t)cost);
    if (status == CUDA_SUCCESS) {
        next_address -= (size / (2 * MIB) + 1) * 2 * MIB;
        add(&allocations, (struct record){next_address, size, cost, standin_gpu(), 1});
        memcpy(result, &next_address, sizeof next_address);
    }
    return unlock(status);
}

static CUresult release(uint64_t address)
{
    struct record *record = find(&allocations, address);
    if (!record)
        return CUDA_ERROR_INVALID_VALUE;
    if (!--record->references) {
        used[record->gpu] -= record->cost;
        drop(&allocations, record);
    }
    return CUDA_SUCCESS;
}

CUresult standin_give(uint64_t address)
{
    pthread_mutex_lock(&lock);
    return unlock(release(address));
}

static int holds(const void *address, const void *element)
{
    const struct record *record = element;
    uint64_t at = *(const uint64_t *)address;
    return at < record->address ? -1
                                : at - record->address >= (record->size + 2 * MIB - 1) / (2 * MIB) * 2 * MIB;
}

bool standin_is_mapped(uint64_t address)
{
    pthread_mutex_lock(&lock);
    struct record **allocation = tfind(&address, &allocations, holds);
    bool mapped = (allocation && (*allocation)->cost) || tfind(&address, &mappings, holds);
    pthread_mutex_unlock(&lock);
    return mapped;
}

uint64_t standin_size(uint64_t address)
{
    pthread_mutex_lock(&lock);
    const struct record *record = find(&allocations, address);
    uint64_t size = record ? record->size : 0;
    pthread_mutex_unlock(&lock);
    return size;
}

CUresult standin_map(uint64_t address, uint64_t size, uint64_t handle)
{
    pthread_mutex_lock(&lock);
    struct record *physical = find(&allocations, handle);
    if (!physical || physical->size != size || address % (2 * MIB) || find(&mappings, address))
        return unlock(CUDA_ERROR_INVALID_VALUE);
    physical->references++;
    add(&mappings, (struct record){.address = address, .size = size, .handle = handle});
    return unlock(CUDA_SUCCESS);
}

// As with the real driver, the range must be whole mappings.
CUresult standin_unmap(uint64_t address, uint64_t size)
{
    pthread_mutex_lock(&lock);
    for (uint64_t end = address + size; address < end;) {
        struct record *mapping = find(&mappings, address);
        if (!mapping || address + mapping->size > end)
            return unlock(CUDA_ERROR_INVALID_VALUE);
        address += mapping->size;
        release(mapping->handle);
        drop(&mappings, mapping);
    }
    return unlock(CUDA_SUCCESS);
}

void standin_reset(int gpu)
{
    pthread_mutex_lock(&lock);
    used[gpu] = 0;
    pthread_mutex_unlock(&lock);
}
