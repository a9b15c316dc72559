// What a device does for a strategy. It checks each call, since a plug-in may get any of them wrong.
#include <inttypes.h>

#include "replay/device/device.h"

#define LANE_WIDTH (RECORDED_BASE / PLACEMENT_LANES)
// A process has no more addresses than this.
#define LARGEST_RESERVATION (UINT64_C(1) << 47)

static uint64_t place(struct device *device, uint64_t real, uint64_t size)
{
    if (device->placement == PLACE_BY_BACKEND)
        return real;
    uint64_t span = round_up(size, GPUMEM_PAGE);
    size_t lane = 0;
    if (device->placement == PLACE_SCATTERED) {
        device->seed = device->seed * UINT64_C(6364136223846793005) + 1;
        lane = (device->seed >> 33) % PLACEMENT_LANES;
    }
    uint64_t address;
    // Only a lane that has run full and started again finds a place taken.
    do {
        device->lanes[lane] = span + (device->lanes[lane] + span < LANE_WIDTH ? device->lanes[lane] : 0);
        address = device->placement == PLACE_ASCENDING
                      ? GPUMEM_PAGE + device->lanes[lane] - span
                      : RECORDED_BASE - lane * LANE_WIDTH - device->lanes[lane];
    } while (ranges_find(&device->held, address, span) || ranges_find(&device->reservations, address, span));
    return address;
}

static uint64_t place_segment(struct device *device, uint64_t real, uint64_t size)
{
    if (device->placement == PLACE_RECORDED) {
        uint64_t address = RECORDED_BASE + device->recorded.address % RECORDED_BASE;
        bool matches = device->recorded.size == size && address % GPUMEM_ALIGNMENT == 0 &&
                       !ranges_find(&device->held, address, size);
        device->recorded.size = 0;
        if (matches)
            return address;
        device->placement = PLACE_DESCENDING;
    }
    return place(device, real, size);
}

bool device_pool_fits(const struct device *device, uint64_t size)
{
    return !device->broken && size <= SIZE_LARGEST &&
           driver_footprint(size) + device->headroom <= device_free_bytes(device);
}

bool device_holds(struct device *device, uint64_t address, uint64_t size)
{
    const struct range *range = ranges_find(&device->held, address, 1);
    // Mappings join up. Segments do not, even where they happen to be neighbours.
    for (uint64_t end = address + size; range && range->page && range_end(range) < end;) {
        range = ranges_find(&device->held, range_end(range), 1);
        range = range && range->page ? range : NULL;
    }
    return range && address < address + size && address + size <= range_end(range);
}

static bool take(struct device *device, struct range range)
{
    ranges_add(&device->held, range);
    device->reserved += range.size;
    device->padding += driver_footprint(range.size) - range.size;
    device->peak_reserved = MAX(device->peak_reserved, device->reserved);
    device->takes++;
    return true;
}

static bool give_back(struct device *device, uint64_t address, uint64_t size)
{
    const struct range *live = ranges_find(&device->granted, address, size);
    if (live)
        return device_blame(device, "it released memory that holds the live request at %#" PRIx64,
                            live->address);
    device->reserved -= size;
    device->padding -= driver_footprint(size) - size;
    device->returns++;
    return true;
}

static bool allocate(struct gpumem_device *services, uint64_t size, uint64_t *address)
{
    struct device *device = device_of(services);
    struct range segment = {.size = size};
    device->last_refused = size;
    if (!size)
        return device_blame(device, "it asked for a segment of 0 bytes");
    if (!device_pool_fits(device, size) || device->reserved + size > device->limit)
        return false;
    if (!BACKEND_TAKE(device, size, allocate, size, &segment.real))
        return false;
    *address = segment.address = place_segment(device, segment.real, size);
    device->driver_calls++;
    return take(device, segment);
}

static void free_segment(struct gpumem_device *services, uint64_t address)
{
    struct device *device = device_of(services);
    struct range *segment = ranges_find(&device->held, address, 1);
    if (!segment || segment->address != address || segment->page) {
        device_blame(device, "it freed %#" PRIx64 ", where none of its segments starts", address);
    } else if (give_back(device, address, segment->size)) {
        (void)BACKEND(device, free, segment->real);
        device->driver_calls++;
        ranges_remove(&device->held, segment);
    }
}

static bool reserve(struct gpumem_device *services, uint64_t size, uint64_t *address)
{
    struct device *device = device_of(services);
    struct range reservation = {.size = size};
    if (!size || size % GPUMEM_PAGE)
        return device_blame(device, "it reserved %" PRIu64 " bytes, which is not whole pages", size);
    if (size > LARGEST_RESERVATION || !BACKEND(device, reserve, size, &reservation.real))
        return false;
    *address = reservation.address = place(device, reservation.real, size);
    ranges_add(&device->reservations, reservation);
    device->driver_calls++;
    return true;
}

static void unreserve(struct gpumem_device *services, uint64_t address)
{
    struct device *device = device_of(services);
    struct range *reservation = ranges_find(&device->reservations, address, 1);
    if (!reservation || reservation->address != address) {
        device_blame(device, "it gave up %#" PRIx64 ", where none of its reservations starts", address);
    } else if (ranges_find(&device->held, address, reservation->size)) {
        device_blame(device, "it gave up the reservation at %#" PRIx64 " with pages still mapped", address);
    } else {
        (void)BACKEND(device, unreserve, reservation->real, reservation->size);
        device->driver_calls++;
        ranges_remove(&device->reservations, reservation);
    }
}

static bool map(struct gpumem_device *services, uint64_t address, uint64_t size, uint64_t page)
{
    struct device *device = device_of(services);
    const struct range *reservation = ranges_find(&device->reservations, address, 1);
    if (!size || !page || page % GPUMEM_PAGE || size % page || address % GPUMEM_PAGE)
        return device_blame(device, "it mapped %" PRIu64 " bytes at %#" PRIx64 ", which is not whole pages",
                            size, address);
    if (!reservation || size > range_end(reservation) - address)
        return device_blame(device, "it mapped %" PRIu64 " bytes at %#" PRIx64 ", outside its reservations",
                            size, address);
    if (ranges_find(&device->held, address, size))
        return device_blame(device, "it mapped %#" PRIx64 " again", address);
    device->last_refused = size;
    // PyTorch tests its limit against another size than the one that it maps, and so can pass it.
    if (!device_pool_fits(device, size) || (device->strict && device->reserved + size > device->limit))
        return false;
    struct range mapping = {address, size, reservation->real + (address - reservation->address), page};
    if (!BACKEND_TAKE(device, size, map, mapping.real, size, page))
        return false;
    device->driver_calls += 2 * (size / page) + 1;
    return take(device, mapping);
}

// Forgets the part of a mapping that lies between two addresses.
static bool cut(struct device *device, struct range *mapping, uint64_t from, uint64_t to)
{
    struct range was = *mapping;
    uint64_t below = sub_saturating(from, was.address), above = sub_saturating(range_end(&was), to);
    if (!was.page || below % was.page || above % was.page)
        return false;
    ranges_remove(&device->held, mapping);
    if (below)
        ranges_add(&device->held, (struct range){was.address, below, was.real, was.page});
    if (above)
        ranges_add(&device->held, (struct range){to, above, was.real + was.size - above, was.page});
    device->driver_calls += 2 * ((was.size - below - above) / was.page);
    return true;
}

static void unmap(struct gpumem_device *services, uint64_t address, uint64_t size)
{
    struct device *device = device_of(services);
    uint64_t real = device_real_address(device, address);
    bool whole = device_holds(device, address, size);
    for (struct range *mapping; whole && (mapping = ranges_find(&device->held, address, size));)
        whole = cut(device, mapping, address, address + size);
    if (!whole)
        device_blame(
            device, "it unmapped %" PRIu64 " bytes at %#" PRIx64 ", which is not whole pieces that it mapped",
            size, address);
    else if (give_back(device, address, size))
        (void)BACKEND(device, unmap, real, size);
}

static void wait_for_frees(struct gpumem_device *services)
{
    struct device *device = device_of(services);
    device->waits++;
    if (device->complete_frees)
        device->complete_frees(device->context);
}

static uint64_t query(struct gpumem_device *services, enum gpumem_quantity quantity)
{
    struct device *device = device_of(services);
    switch (quantity) {
    case GPUMEM_CAPACITY:
    case GPUMEM_FREE:
        if (device->capacity != CAPACITY_UNLIMITED)
            return quantity == GPUMEM_FREE ? sub_saturating(device_free_bytes(device), device->headroom)
                                           : device->capacity;
        device->capacity_missed = true;
        return GPUMEM_UNLIMITED;
    case GPUMEM_RESERVED:
        return device->reserved;
    case GPUMEM_LIMIT:
        return device->limit;
    case GPUMEM_SPAN:
        return round_up(MIN(device->capacity, device->backend->size), GPUMEM_PAGE);
    }
    return device_blame(device, "it asked for the unknown quantity %d", quantity);
}

static void set_limit(struct gpumem_device *services, uint64_t bytes)
{
    struct device *device = device_of(services);
    if (!device->limit_fixed)
        device->limit = MIN(bytes, SIZE_UNLIMITED);
    device->limit_fixed = true;
}

void device_clear(struct device *device)
{
    ranges_clear(&device->granted);
    for (const struct range *range; (range = ranges_first(&device->held));) {
        if (range->page)
            unmap(&device->services, range->address, range->size);
        else
            free_segment(&device->services, range->address);
    }
    for (const struct range *range; (range = ranges_first(&device->reservations));)
        unreserve(&device->services, range->address);
}

const struct gpumem_device device_services = {
    allocate, free_segment, reserve, unreserve, map, unmap, wait_for_frees, query, set_limit,
};
