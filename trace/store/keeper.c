#include "trace/store/keeper.h"

#include <string.h>

void keep_bytes(struct keeper *keeper, void *bytes, size_t size)
{
    if (!size)
        return;
    if (!keeper->loading) {
        memcpy(arraddnptr(keeper->bytes, size), bytes, size);
    } else if (keeper->damaged || size > arrlenu(keeper->bytes) - keeper->at) {
        keeper->damaged = true;
        memset(bytes, 0, size);
    } else {
        memcpy(bytes, keeper->bytes + keeper->at, size);
        keeper->at += size;
    }
}

size_t keep_count(struct keeper *keeper, size_t count, size_t size_of_each)
{
    size_t size = size_of_each;
    KEEP(keeper, count);
    KEEP(keeper, size);
    if (keeper->loading)
        keeper->damaged |= size != size_of_each || count > (arrlenu(keeper->bytes) - keeper->at) / size;
    return keeper->damaged ? 0 : count;
}

void keep_text(struct keeper *keeper, const char **text)
{
    size_t size = keep_count(keeper, !keeper->loading && *text ? strlen(*text) + 1 : 0, 1);
    if (!keeper->loading) {
        keep_bytes(keeper, (char *)*text, size);
        return;
    }
    char *copy = heap_zeroed(size + 1, 1);
    keep_bytes(keeper, copy, size);
    *text = size ? catalog_text(keeper->catalog, copy) : NULL;
    free(copy);
}
