#include "replay/device/device.h"

#include "lib/containers.h"

#define ALIGNMENT (2 * MIB)
// A real driver keeps page tables and cannot hand out its last pages. This much more free memory keeps it
// from refusing before our accounts do.
#define SLACK (64 * MIB)
#define LANE_WIDTH (RECORDED_BASE / PLACEMENT_LANES)

void device_init(struct device *device, struct backend *backend, enum placement placement, uint64_t capacity)
{
    *device = (struct device){
        .backend = backend, .placement = placement, .capacity = capacity, .limit = SIZE_UNLIMITED, .seed = 1};
    device_set_outside(device, 0);
}

void device_destroy(struct device *device)
{
    hmfree(device->pages);
    hmfree(device->segments);
    arrfree(device->reservations);
}

// A backend's false with no error is an ordinary lack of memory.
static bool outcome(struct device *device, bool succeeded)
{
    device->broken |= !succeeded && device->error.fault;
    return succeeded;
}

uint64_t device_free_bytes(const struct device *device)
{
    return excess(device->capacity + device->spillable, device->outside + device->reserved + device->padding);
}

void device_leave_free(struct device *device, uint64_t bytes)
{
    if (!device->broken)
        outcome(device, device->backend->leave_free(device->backend, bytes, &device->backend_has_capacity,
                                                    &device->error));
}

void device_set_outside(struct device *device, uint64_t bytes)
{
    device->outside = bytes;
    device_leave_free(device, device_free_bytes(device) + SLACK);
    // Lacking only the slack is no lack.
    if (!device->backend_has_capacity)
        device_leave_free(device, device_free_bytes(device));
}

static uint64_t place(struct device *device, uint64_t real, uint64_t size)
{
    if (device->placement == PLACE_BY_BACKEND)
        return real;
    uint64_t span = round_up(size, ALIGNMENT);
    size_t lane = 0;
    if (device->placement == PLACE_SCATTERED) {
        device->seed = device->seed * UINT64_C(6364136223846793005) + 1;
        lane = (device->seed >> 33) % PLACEMENT_LANES;
    }
    device->lanes[lane] += span;
    if (device->placement == PLACE_ASCENDING)
        return ALIGNMENT + device->lanes[lane] - span;
    return RECORDED_BASE - lane * LANE_WIDTH - device->lanes[lane];
}

static uint64_t place_segment(struct device *device, uint64_t real, uint64_t size)
{
    if (device->placement == PLACE_RECORDED) {
        uint64_t address = RECORDED_BASE + device->recorded.address % RECORDED_BASE;
        bool matches = device->recorded.size == size && hmgeti(device->segments, address) < 0;
        device->recorded.size = 0;
        if (matches)
            return address;
        device->placement = PLACE_DESCENDING;
    }
    return place(device, real, size);
}

bool device_fits(const struct device *device, uint64_t size)
{
    return !device->broken && driver_footprint(size) <= device_free_bytes(device);
}

static bool pool_fits(const struct device *device, uint64_t size)
{
    return !device->broken && driver_footprint(size) + device->headroom <= device_free_bytes(device);
}

bool device_try_outside(struct device *device, uint64_t size)
{
    uint64_t address;
    return !device->broken &&
           outcome(device, device->backend->allocate(device->backend, size, &address, &device->error)) &&
           outcome(device, device->backend->free(device->backend, address, &device->error));
}

bool device_refused(struct device *device, uint64_t size)
{
    if (!device->broken && !device->backend_has_capacity) {
        device->broken = true;
        error_set(
            &device->error, FAULT_MACHINE,
            "the real GPU ran out of memory at %s, before the capacity of the replay did: free it, or use --device=sim",
            size_text(device->reserved + size).text);
    }
    return false;
}

static void count_pages(struct device *device, uint64_t address, uint64_t size, int change)
{
    for (uint64_t page = address / ALIGNMENT; device->tracks_pages && page * ALIGNMENT < address + size;
         page++) {
        int users = hmget(device->pages, page) + change;
        if (users)
            hmput(device->pages, page, users);
        else
            (void)hmdel(device->pages, page);
    }
}

static bool take(struct device *device, uint64_t address, uint64_t size)
{
    count_pages(device, address, size, 1);
    device->reserved += size;
    device->padding += driver_footprint(size) - size;
    device->peak_reserved = MAX(device->peak_reserved, device->reserved);
    device->takes++;
    return true;
}

static void give_back(struct device *device, uint64_t address, uint64_t size)
{
    count_pages(device, address, size, -1);
    device->reserved -= size;
    device->padding -= driver_footprint(size) - size;
    device->returns++;
}

bool device_within_limit(const struct device *device, uint64_t size)
{
    return device->reserved + size <= device->limit;
}

bool device_allocate(struct device *device, uint64_t size, uint64_t *address)
{
    struct range segment = {.size = size};
    if (!device_within_limit(device, size) || !pool_fits(device, size))
        return false;
    if (!outcome(device, device->backend->allocate(device->backend, size, &segment.real, &device->error)))
        return device_refused(device, size);
    *address = segment.key = place_segment(device, segment.real, size);
    hmputs(device->segments, segment);
    return take(device, *address, size);
}

void device_free(struct device *device, uint64_t address)
{
    struct range segment = hmgets(device->segments, address);
    (void)hmdel(device->segments, address);
    give_back(device, address, segment.size);
    if (!device->broken)
        outcome(device, device->backend->free(device->backend, segment.real, &device->error));
}

bool device_reserve(struct device *device, uint64_t size, uint64_t *address)
{
    struct range reservation = {.size = size};
    if (device->broken ||
        !outcome(device, device->backend->reserve(device->backend, size, &reservation.real, &device->error)))
        return false;
    *address = reservation.key = place(device, reservation.real, size);
    arrput(device->reservations, reservation);
    return true;
}

static struct range *reservation_at(struct device *device, uint64_t address)
{
    struct range *reservation = device->reservations;
    while (address - reservation->key >= reservation->size)
        reservation++;
    return reservation;
}

static uint64_t real_address(struct device *device, uint64_t address)
{
    const struct range *reservation = reservation_at(device, address);
    return reservation->real + (address - reservation->key);
}

uint64_t device_reservation_start(struct device *device, uint64_t address)
{
    return reservation_at(device, address)->key;
}

void device_unreserve(struct device *device, uint64_t address)
{
    struct range *reservation = reservation_at(device, address);
    if (!device->broken)
        outcome(device, device->backend->unreserve(device->backend, reservation->real, reservation->size,
                                                   &device->error));
    *reservation = arrpop(device->reservations);
}

bool device_map(struct device *device, uint64_t address, uint64_t size, uint64_t page)
{
    if (!pool_fits(device, size))
        return false;
    if (!outcome(device, device->backend->map(device->backend, real_address(device, address), size, page,
                                              &device->error)))
        return device_refused(device, size);
    return take(device, address, size);
}

void device_unmap(struct device *device, uint64_t address, uint64_t size)
{
    give_back(device, address, size);
    if (!device->broken)
        outcome(device,
                device->backend->unmap(device->backend, real_address(device, address), size, &device->error));
}

void device_wait_for_frees(struct device *device)
{
    if (device->complete_frees)
        device->complete_frees(device->context);
}

uint64_t device_real_address(struct device *device, uint64_t address)
{
    if (!device->backend->real)
        return address;
    if (hmgeti(device->segments, address) >= 0)
        return hmgets(device->segments, address).real;
    for (ptrdiff_t i = 0; i < hmlen(device->segments); i++)
        if (address - device->segments[i].key < device->segments[i].size)
            return device->segments[i].real + (address - device->segments[i].key);
    // What lies in no segment or reservation came from the driver's own pool.
    return arrlen(device->reservations) ? real_address(device, address) : address;
}

bool device_touch(struct device *device, uint64_t address, uint64_t real)
{
    if (!device->backend->real)
        return hmgeti(device->pages, address / ALIGNMENT) >= 0;
    return outcome(device, device->backend->touch(device->backend, real, &device->fault, &device->error)) &&
           !device->fault;
}

static void resize_pool(struct device *device, uint64_t reserved)
{
    device->takes += reserved > device->reserved;
    device->returns += reserved < device->reserved;
    device->reserved = reserved;
    device->peak_reserved = MAX(device->peak_reserved, reserved);
}

bool device_pool_allocate(struct device *device, uint64_t size, uint64_t *address)
{
    uint64_t reserved;
    if (device->broken || !outcome(device, device->backend->pool_allocate(device->backend, size, address,
                                                                          &reserved, &device->error)))
        return device_fits(device, size) && device_refused(device, size);
    // The driver decides how far its pool grows, so we can only undo what is too much.
    uint64_t growth = excess(reserved, device->reserved);
    if (growth && (!device_within_limit(device, growth) || !pool_fits(device, growth))) {
        device_pool_free(device, *address);
        device_pool_trim(device);
        return false;
    }
    resize_pool(device, reserved);
    return true;
}

void device_pool_free(struct device *device, uint64_t address)
{
    if (!device->broken)
        outcome(device, device->backend->pool_free(device->backend, address, &device->error));
}

void device_pool_trim(struct device *device)
{
    uint64_t reserved;
    if (!device->broken &&
        outcome(device, device->backend->pool_trim(device->backend, &reserved, &device->error)))
        resize_pool(device, reserved);
}
