// Growing arrays (arr*) and hash maps (hm*, sh*) from stb_ds, on our heap.
// A key that is a struct is hashed byte by byte, so it must have no padding.
#pragma once

#include <stdlib.h>

#include "lib/array.h"
#include "lib/heap.h"

#define STBDS_REALLOC(context, memory, size) heap_resize(memory, size)
#define STBDS_FREE(context, memory) free(memory)
#include <stb/stb_ds.h>

// Its own goes through the map's pointer, which is null while the map is empty.
#undef STBDS_OFFSETOF
#define STBDS_OFFSETOF(map, field) offsetof(__typeof__(*(map)), field)

// Points `item` at each element of a growing array, which must not grow meanwhile.
#define FOR_EACH(item, array)                                                                                \
    for (__auto_type item = (array); (item) && (item) < (array) + arrlen(array); (item)++)

#define ARRAY_SORT(array, compare)                                                                           \
    (arrlen(array) ? qsort(array, arrlenu(array), sizeof *(array), compare) : (void)0)
#define ARRAY_CLEAR(array) ((void)arrsetlen(array, (size_t){0}))

// A three-way comparison that cannot overflow.
#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_doubles(const void *a, const void *b)
{
    return COMPARE(*(const double *)a, *(const double *)b);
}
