#include <string.h>

#include "lib/containers.h"
#include "lib/hash.h"
#include "lib/size.h"
#include "trace/formats/snapshot/pickle_objects.h"

enum {
    SLAB_OBJECTS = 1 << 14,
    // What malloc and a hash table add to each thing that they hold.
    OVERHEAD = 64,
    // No dict that we read is larger, and a shared huge one must not be searched over and over.
    MOST_KEYS = 64,
};

struct pickle *pickle_create(void)
{
    struct pickle *pickle = HEAP_NEW(struct pickle);
    sh_new_arena(pickle->texts);
    return pickle;
}

void pickle_free(struct pickle *pickle)
{
    FOR_EACH (slab, pickle->slabs) {
        for (size_t i = slab == &arrlast(pickle->slabs) ? pickle->spare : 0; i < SLAB_OBJECTS; i++)
            if ((*slab)[i].capacity)
                free((*slab)[i].items);
        free(*slab);
    }
    for (ptrdiff_t i = 0; i < hmlen(pickle->lists); i++)
        free(pickle->lists[i].items);
    arrfree(pickle->slabs);
    shfree(pickle->texts);
    hmfree(pickle->lists);
    free(pickle);
}

pickle_value pickle_new(struct pickle *pickle, struct object object)
{
    if (!pickle->spare) {
        struct object *slab = heap_resize(NULL, SLAB_OBJECTS * sizeof object);
        arrput(pickle->slabs, slab);
        pickle->spare = SLAB_OBJECTS;
        pickle->bytes += SLAB_OBJECTS * sizeof object;
    }
    struct object *copy = &arrlast(pickle->slabs)[--pickle->spare];
    *copy = object;
    return (uintptr_t)copy;
}

pickle_value pickle_new_text(struct pickle *pickle, const char *text)
{
    ptrdiff_t at = shgeti(pickle->texts, text);
    if (at < 0) {
        at = shputi(pickle->texts, text, 0);
        pickle->texts[at].value =
            pickle_new(pickle, (struct object){.type = PICKLE_TEXT, .text = pickle->texts[at].key});
        pickle->bytes += strlen(text) + OVERHEAD;
    }
    return pickle->texts[at].value;
}

// The one copy of these items; null where others have the same hash.
static pickle_value *share(struct pickle *pickle, const pickle_value *items, size_t count)
{
    size_t size = count * sizeof *items, hash = hash_bytes(items, size, 0);
    const struct shared_items *known = hmgetp_null(pickle->lists, hash);
    if (known)
        return known->count == count && !memcmp(known->items, items, size) ? known->items : NULL;
    struct shared_items fresh = {hash, count, memcpy(heap_resize(NULL, size), items, size)};
    hmputs(pickle->lists, fresh);
    pickle->bytes += size + OVERHEAD + OVERHEAD;
    return fresh.items;
}

static uint64_t own_bytes(const struct object *container)
{
    return container->capacity ? container->capacity * sizeof *container->items + OVERHEAD : 0;
}

void pickle_append(struct pickle *pickle, struct object *container, const pickle_value *items, size_t count)
{
    size_t before = container->count;
    container->count += count;
    if (!before && container->type == PICKLE_LIST && (container->items = share(pickle, items, count)))
        return;
    if (!container->items || container->count > container->capacity) {
        size_t capacity = 2 * before + count;
        pickle_value *room =
            heap_resize(container->capacity ? container->items : NULL, capacity * sizeof *items);
        if (container->items && !container->capacity)
            memcpy(room, container->items, before * sizeof *items);
        pickle->bytes -= own_bytes(container);
        container->items = room;
        container->capacity = (uint32_t)capacity;
        pickle->bytes += own_bytes(container);
    }
    memcpy(container->items + before, items, count * sizeof *items);
}

void pickle_mark_taken(struct pickle *pickle, struct object *dict, int64_t token)
{
    pickle->bytes -= own_bytes(dict);
    free(dict->items);
    *dict = (struct object){.type = PICKLE_TAKEN, .integer = token};
}

pickle_value pickle_root(const struct pickle *pickle)
{
    return pickle->root;
}

enum pickle_type pickle_type(pickle_value value)
{
    const struct object *object = object_of(value);
    return object ? object->type : value ? PICKLE_INTEGER : PICKLE_NONE;
}

int64_t pickle_integer(pickle_value value)
{
    const struct object *object = object_of(value);
    if (!object)
        return (int64_t)(value >> 1);
    return object->type == PICKLE_INTEGER || object->type == PICKLE_TAKEN ? object->integer : 0;
}

const char *pickle_text(pickle_value value)
{
    const struct object *object = object_of(value);
    return object && object->type == PICKLE_TEXT ? object->text : NULL;
}

size_t pickle_length(pickle_value list)
{
    const struct object *object = object_of(list);
    return object && object->type == PICKLE_LIST ? object->count : 0;
}

pickle_value pickle_item(pickle_value list, size_t index)
{
    return index < pickle_length(list) ? object_of(list)->items[index] : 0;
}

const void *pickle_contents(pickle_value list)
{
    return pickle_length(list) ? object_of(list)->items : NULL;
}

pickle_value pickle_get(pickle_value dict, const char *key)
{
    const struct object *object = object_of(dict);
    size_t count = object && object->type == PICKLE_DICT ? object->count : 0;
    for (size_t i = 0; i < count && i / 2 < MOST_KEYS; i += 2) {
        const char *name = pickle_text(object->items[i]);
        if (name && *name == *key && !strcmp(name, key))
            return object->items[i + 1];
    }
    return 0;
}
