// Where a strategy gets memory. The device keeps the accounts, so no strategy reports its own score,
// and a real GPU and a simulated one give the same answers.
#pragma once

#include "lib/error.h"
#include "lib/size.h"
#include "replay/device/ranges.h"
#include "replay/include/gpumem/plugin.h"

// Who holds a real GPU's memory.
struct gpu_usage {
    uint64_t own, others;
    bool blurred; // `own` may take in other processes, since NVML cannot tell them from this one
};

// What stands behind a device. A call that returns false with no error set ran out of memory.
struct backend {
    bool real;
    uint64_t size; // how large a reservation is worth making
    bool (*allocate)(struct backend *backend, uint64_t size, uint64_t *address, struct error *error);
    bool (*free)(struct backend *backend, uint64_t address, struct error *error);
    bool (*reserve)(struct backend *backend, uint64_t size, uint64_t *address, struct error *error);
    bool (*unreserve)(struct backend *backend, uint64_t address, uint64_t size, struct error *error);
    bool (*map)(struct backend *backend, uint64_t address, uint64_t size, uint64_t page, struct error *error);
    bool (*unmap)(struct backend *backend, uint64_t address, uint64_t size, struct error *error);
    // Holds all that is free but `bytes`. `enough` says whether the GPU has that many to leave.
    bool (*leave_free)(struct backend *backend, uint64_t bytes, bool *enough, struct error *error);
    // The rest only a real one has.
    bool (*usage)(struct backend *backend, struct gpu_usage *usage, struct error *error);
    // Each of the driver's own pool gives what that then reserves.
    bool (*pool_allocate)(struct backend *backend, uint64_t size, uint64_t *address, uint64_t *reserved,
                          struct error *error);
    bool (*pool_free)(struct backend *backend, uint64_t address, struct error *error);
    bool (*pool_settle)(struct backend *backend, struct error *error);
    bool (*pool_trim)(struct backend *backend, uint64_t *reserved, struct error *error);
    // Reads and writes a byte with a kernel; address 0 only makes that ready. `fault` is the status that
    // kills the context, or 0.
    bool (*touch)(struct backend *backend, uint64_t address, int *fault, struct error *error);
    void (*close)(struct backend *backend);
};

// Pools choose between equal blocks by address, so the order of segments can move a peak.
// A strategy sees addresses in this order, whatever the backend's really are.
enum placement {
    PLACE_DESCENDING, // each below the last, as the driver mostly does
    PLACE_ASCENDING,
    PLACE_SCATTERED,
    PLACE_RECORDED, // as in the recording for as long as the segments match, and then descending
    PLACE_BY_BACKEND,
};

enum {
    PLACEMENT_LANES = 16
};

// Recorded addresses are moved up by this, to leave room below.
#define RECORDED_BASE (UINT64_C(1) << 62)

// More than any GPU has: the capacity where none is given.
#define CAPACITY_UNLIMITED (UINT64_C(1) << 50)

struct device {
    struct gpumem_device services; // all that a strategy sees of it
    struct backend *backend;
    enum placement placement;
    uint64_t capacity;
    uint64_t outside;   // the part of the capacity that is out of the pool's reach
    uint64_t headroom;  // what the pool must leave free besides
    uint64_t spillable; // how much of the pool can live on the host
    uint64_t limit;     // on the pool; SIZE_UNLIMITED for none
    bool limit_fixed;   // the user chose it, so the recording's does not apply
    uint64_t reserved, peak_reserved;
    uint64_t padding;        // what the driver adds to the reserved bytes
    uint64_t takes, returns; // of memory, by the pool
    uint64_t driver_calls, waits;
    uint64_t last_refused; // the size that the pool last asked for in vain
    bool capacity_missed;  // the pool asked how large the GPU is, and it is unlimited
    // The segment that the recording took next, for PLACE_RECORDED.
    struct {
        uint64_t address, size;
    } recorded;
    // Completes the frees that wait on other streams.
    void (*complete_frees)(void *context);
    void *context;
    // Set where the backend broke or ran out before the capacity did, or the strategy broke a rule. Every
    // later call fails.
    bool broken;
    struct error error;

    int fault; // the real status of an illegal access, which ends the replay
    bool backend_has_capacity;
    uint64_t lanes[PLACEMENT_LANES], seed;
    // By the addresses that the strategy sees.
    struct ranges held; // segments and mappings
    struct ranges reservations;
    bool strict;           // the strategy is a stranger's
    struct ranges granted; // its live grants, where it is
    bool external;         // the pool takes memory from the driver by itself, so none shows in `held`
    bool blurred;          // and other processes may have moved our measure of that
};

static inline struct device *device_of(struct gpumem_device *services)
{
    return (struct device *)services;
}

// What an allocation takes from a GPU: small ones share pages, and the others get whole ones.
static inline uint64_t driver_footprint(uint64_t size)
{
    return round_up(size, size > MIB ? 2 * MIB : 512);
}

void device_init(struct device *device, struct backend *backend, enum placement placement, uint64_t capacity);
void device_destroy(struct device *device);
void device_set_outside(struct device *device, uint64_t bytes);

// For what is outside the pool.
bool device_fits(const struct device *device, uint64_t size);
uint64_t device_free_bytes(const struct device *device);
// Leaves a real GPU just this much free, until the next device_set_outside.
void device_leave_free(struct device *device, uint64_t bytes);
// Takes memory from the backend, and gives it straight back.
bool device_try_outside(struct device *device, uint64_t size);
// Other processes come and go: fits the ballast to what they leave now. False where the device is broken.
bool device_make_room(struct device *device);
// The backend had no memory. That is a true lack only if it could offer the whole capacity. Always false.
bool device_refused(struct device *device, uint64_t size);

// Where the backend has memory that a strategy has just handed out.
uint64_t device_real_address(struct device *device, uint64_t address);
// False where that faults.
bool device_touch(struct device *device, uint64_t address, uint64_t real_address);

// For an external pool, which now reserves this much. False where that is more than it may.
bool device_resize(struct device *device, uint64_t reserved);

// A backend's false with no error is an ordinary lack of memory. Returns `succeeded`.
bool device_outcome(struct device *device, bool succeeded);
// Calls a function of the backend, unless the device is broken.
#define BACKEND(device, call, ...)                                                                           \
    (!(device)->broken &&                                                                                    \
     device_outcome(device, (device)->backend->call((device)->backend, __VA_ARGS__, &(device)->error)))
// The same for a call that takes memory which the accounts have room for.
#define BACKEND_TAKE(device, size, ...)                                                                      \
    (BACKEND(device, __VA_ARGS__) || (device_make_room(device) && BACKEND(device, __VA_ARGS__)) ||           \
     device_refused(device, size))
// The strategy broke a rule, which ends the replay. Always false.
bool device_blame(struct device *device, const char *format, ...) PRINTF_LIKE(2);

// services.c
extern const struct gpumem_device device_services;
// Whether the pool can take this much more, the limit aside.
bool device_pool_fits(const struct device *device, uint64_t size);
// Whether the pool has memory behind all these bytes.
bool device_holds(struct device *device, uint64_t address, uint64_t size);
// Takes back all that the pool holds.
void device_clear(struct device *device);

struct backend *backend_sim(void);

struct gpu_state {
    char name[128];
    uint64_t free_bytes;
    bool idle;
};

CHECKED bool backend_cuda_count(int *count, struct error *error);
// With `only_if_idle`, a busy GPU is left untouched, and *backend is null.
CHECKED bool backend_cuda_open(int ordinal, bool only_if_idle, struct gpu_state *state,
                               struct backend **backend, struct error *error);
