// A GPU that is only the device's accounts: nothing stands behind its addresses, and it never refuses.
#include "replay/device/device.h"

static bool take(struct backend *backend, uint64_t size, uint64_t *address, struct error *error)
{
    *address = 0;
    return true;
}

static bool free_segment(struct backend *backend, uint64_t address, struct error *error)
{
    return true;
}

static bool free_range(struct backend *backend, uint64_t address, uint64_t size, struct error *error)
{
    return true;
}

static bool map(struct backend *backend, uint64_t address, uint64_t size, uint64_t page, struct error *error)
{
    return true;
}

static bool leave_free(struct backend *backend, uint64_t bytes, bool *enough, struct error *error)
{
    *enough = true;
    return true;
}

static void close_sim(struct backend *backend)
{
}

struct backend *backend_sim(void)
{
    static struct backend sim = {false,      4096 * GIB, take,       free_segment, take,
                                 free_range, map,        free_range, leave_free,   .close = close_sim};
    return &sim;
}
