#include "lib/pickle.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"

enum {
    MOST_NESTING = 200,
    MOST_ON_STACK = 1 << 22,
    LONGEST_TEXT = 1 << 24,
    SLAB_SIZE = 1 << 20,
};

struct object {
    uint32_t type : 4;
    uint32_t count : 28; // items; a dict has two for each entry
    uint32_t capacity;
    union {
        int64_t integer;
        const char *text;
        pickle_value *items;
    };
};
#define MOST_ITEMS ((1U << 28) - 1)

struct pickle {
    pickle_value root;
    void **slabs;
    uint8_t *spare;
    size_t spare_size;
    // A snapshot repeats a few strings in every entry.
    struct {
        char *key;
        pickle_value value;
    } * texts;
};

struct machine {
    struct pickle *pickle;
    struct input *input;
    struct error *error;
    pickle_value *stack, *memo;
    size_t *marks;
    char *scratch;
};

static struct object *object_of(pickle_value value)
{
    return value & 1 ? NULL : (struct object *)(uintptr_t)value;
}

static void *take(struct pickle *pickle, size_t size)
{
    if (size > pickle->spare_size) {
        pickle->spare_size = MAX(size, SLAB_SIZE);
        pickle->spare = heap_resize(NULL, pickle->spare_size);
        arrput(pickle->slabs, pickle->spare);
    }
    pickle->spare += size;
    pickle->spare_size -= size;
    return pickle->spare - size;
}

static pickle_value new_object(struct pickle *pickle, struct object object)
{
    struct object *copy = take(pickle, sizeof object);
    *copy = object;
    return (uintptr_t)copy;
}

static bool damaged(struct machine *machine)
{
    return FAIL(machine->error, "the pickle is damaged at byte %s",
                count_text(input_offset(machine->input)).text);
}

static bool push(struct machine *machine, pickle_value value)
{
    arrput(machine->stack, value);
    return arrlen(machine->stack) <= MOST_ON_STACK || FAIL(machine->error, "the pickle nests too deeply");
}

static bool push_new(struct machine *machine, enum pickle_type type)
{
    return push(machine, new_object(machine->pickle, (struct object){.type = type}));
}

static bool push_integer(struct machine *machine, int64_t number)
{
    if (number >= 0)
        return push(machine, (uint64_t)number << 1 | 1);
    return push(machine,
                new_object(machine->pickle, (struct object){.type = PICKLE_INTEGER, .integer = number}));
}

// Little-endian, as x86-64 and the format both are.
static bool read_number(struct machine *machine, size_t size, uint64_t *number)
{
    *number = 0;
    return input_read(machine->input, number, size, machine->error);
}

static bool read_bytes(struct machine *machine, size_t length_size, uint64_t *length)
{
    if (!read_number(machine, length_size, length))
        return false;
    if (*length > LONGEST_TEXT)
        return FAIL(machine->error, "the pickle claims a string of %s", size_text(*length).text);
    arrsetlen(machine->scratch, *length + 1);
    machine->scratch[*length] = '\0';
    return input_read(machine->input, machine->scratch, *length, machine->error);
}

static bool load_text(struct machine *machine, size_t length_size)
{
    uint64_t length;
    if (!read_bytes(machine, length_size, &length))
        return false;
    struct pickle *pickle = machine->pickle;
    ptrdiff_t at = shgeti(pickle->texts, machine->scratch);
    if (at < 0) {
        at = shputi(pickle->texts, machine->scratch, 0);
        pickle->texts[at].value =
            new_object(pickle, (struct object){.type = PICKLE_TEXT, .text = pickle->texts[at].key});
    }
    return push(machine, pickle->texts[at].value);
}

// Keeps the low 64 bits, which are the whole of any address or size.
static bool load_long(struct machine *machine, size_t length_size)
{
    uint64_t length;
    if (!read_bytes(machine, length_size, &length))
        return false;
    int64_t number = length && machine->scratch[length - 1] & 0x80 ? -1 : 0;
    memcpy(&number, machine->scratch, MIN(length, sizeof number));
    return push_integer(machine, number);
}

// Moves what lies above `from` on the stack into a list or dict.
static bool fill(struct machine *machine, pickle_value container, enum pickle_type type, size_t from)
{
    size_t added = arrlenu(machine->stack) - from;
    struct object *object = object_of(container);
    if (!object || object->type != type || (type == PICKLE_DICT && added % 2) ||
        object->count + added > MOST_ITEMS)
        return damaged(machine);
    if (!added)
        return true;
    if (object->count + added > object->capacity) {
        object->capacity = (uint32_t)(2 * (size_t)object->count + added);
        pickle_value *items = take(machine->pickle, object->capacity * sizeof *items);
        if (object->count)
            memcpy(items, object->items, object->count * sizeof *items);
        object->items = items;
    }
    memcpy(object->items + object->count, machine->stack + from, added * sizeof *object->items);
    object->count += added;
    arrsetlen(machine->stack, from);
    return true;
}

enum {
    SINCE_MARK = -1
};

// Finds where the top `count` values start, or those since the last mark.
static bool find_top(struct machine *machine, int count, size_t *from)
{
    size_t height = arrlenu(machine->stack);
    if (count == SINCE_MARK)
        *from = arrlen(machine->marks) ? arrpop(machine->marks) : SIZE_MAX;
    else
        *from = height - (size_t)count;
    return *from <= height || damaged(machine);
}

static bool add_items(struct machine *machine, enum pickle_type type, int count)
{
    size_t from;
    return find_top(machine, count, &from) && fill(machine, from ? machine->stack[from - 1] : 0, type, from);
}

static bool build(struct machine *machine, enum pickle_type type, int count)
{
    size_t from;
    pickle_value built = new_object(machine->pickle, (struct object){.type = type});
    return find_top(machine, count, &from) && fill(machine, built, type, from) && push(machine, built);
}

static bool remember(struct machine *machine, uint64_t index)
{
    // Python 2 starts counting at 1; nothing skips further ahead.
    if (!arrlen(machine->stack) || index > arrlenu(machine->memo) + 1)
        return damaged(machine);
    while (index >= arrlenu(machine->memo))
        arrput(machine->memo, 0);
    machine->memo[index] = arrlast(machine->stack);
    return true;
}

static bool recall(struct machine *machine, uint64_t index)
{
    return index < arrlenu(machine->memo) ? push(machine, machine->memo[index]) : damaged(machine);
}

static bool step(struct machine *machine, uint8_t opcode)
{
    uint64_t number;
    switch (opcode) {
    case 0x80: // PROTO
        return read_number(machine, 1, &number) &&
               (number <= 5 || FAIL(machine->error, "pickle protocol %d is too new", (int)number));
    case 0x95: // FRAME
        return read_number(machine, 8, &number);
    case '(': // MARK
        arrput(machine->marks, arrlenu(machine->stack));
        return arrlen(machine->marks) <= MOST_NESTING || FAIL(machine->error, "the pickle nests too deeply");
    case 'N': // NONE
        return push(machine, 0);
    case 0x88: // NEWTRUE
    case 0x89: // NEWFALSE
        return push_integer(machine, opcode == 0x88);
    case 'K': // BININT1
    case 'M': // BININT2
        return read_number(machine, opcode == 'K' ? 1 : 2, &number) && push_integer(machine, (int64_t)number);
    case 'J': // BININT
        return read_number(machine, 4, &number) && push_integer(machine, (int32_t)number);
    case 0x8a: // LONG1
    case 0x8b: // LONG4
        return load_long(machine, opcode == 0x8a ? 1 : 4);
    case 'G': // BINFLOAT
        return read_number(machine, 8, &number) && push_new(machine, PICKLE_FLOAT);
    case 0x8c: // SHORT_BINUNICODE
    case 'U':  // SHORT_BINSTRING
    case 'C':  // SHORT_BINBYTES
        return load_text(machine, 1);
    case 'X': // BINUNICODE
    case 'T': // BINSTRING
    case 'B': // BINBYTES
        return load_text(machine, 4);
    case 0x8d: // BINUNICODE8
    case 0x8e: // BINBYTES8
    case 0x96: // BYTEARRAY8
        return load_text(machine, 8);
    case ']':  // EMPTY_LIST
    case ')':  // EMPTY_TUPLE
    case 0x8f: // EMPTY_SET
        return push_new(machine, PICKLE_LIST);
    case '}': // EMPTY_DICT
        return push_new(machine, PICKLE_DICT);
    case 0x85: // TUPLE1
    case 0x86: // TUPLE2
    case 0x87: // TUPLE3
        return build(machine, PICKLE_LIST, opcode - 0x84);
    case 't':  // TUPLE
    case 'l':  // LIST
    case 0x91: // FROZENSET
        return build(machine, PICKLE_LIST, SINCE_MARK);
    case 'd': // DICT
        return build(machine, PICKLE_DICT, SINCE_MARK);
    case 'a': // APPEND
        return add_items(machine, PICKLE_LIST, 1);
    case 'e':  // APPENDS
    case 0x90: // ADDITEMS
        return add_items(machine, PICKLE_LIST, SINCE_MARK);
    case 's': // SETITEM
        return add_items(machine, PICKLE_DICT, 2);
    case 'u': // SETITEMS
        return add_items(machine, PICKLE_DICT, SINCE_MARK);
    case 0x94: // MEMOIZE
        return remember(machine, arrlenu(machine->memo));
    case 'q': // BINPUT
    case 'r': // LONG_BINPUT
        return read_number(machine, opcode == 'q' ? 1 : 4, &number) && remember(machine, number);
    case 'h': // BINGET
    case 'j': // LONG_BINGET
        return read_number(machine, opcode == 'h' ? 1 : 4, &number) && recall(machine, number);
    default:
        // GLOBAL, STACK_GLOBAL, REDUCE, BUILD, INST, OBJ, NEWOBJ, NEWOBJ_EX, EXT* and the persistent ids
        if (opcode && strchr("c\x93Rbio\x81\x92\x82\x83\x84PQ", opcode))
            return FAIL(machine->error, "the pickle calls Python code, which gpumem never runs; "
                                        "a memory snapshot holds only plain data");
        return damaged(machine);
    }
}

static bool run(struct machine *machine)
{
    for (;;) {
        uint8_t opcode;
        if (!input_read(machine->input, &opcode, 1, machine->error))
            return false;
        if (opcode == '.')
            break;
        if (!step(machine, opcode))
            return false;
    }
    if (arrlen(machine->stack) != 1)
        return damaged(machine);
    machine->pickle->root = machine->stack[0];
    return input_finish(machine->input, machine->error);
}

bool pickle_load(struct input *input, struct pickle **pickle, struct error *error)
{
    *pickle = HEAP_NEW(struct pickle);
    sh_new_arena((*pickle)->texts);
    struct machine machine = {.pickle = *pickle, .input = input, .error = error};
    bool loaded = run(&machine);
    arrfree(machine.stack);
    arrfree(machine.memo);
    arrfree(machine.marks);
    arrfree(machine.scratch);
    if (!loaded)
        pickle_free(*pickle);
    return loaded;
}

void pickle_free(struct pickle *pickle)
{
    FOR_EACH (slab, pickle->slabs)
        free(*slab);
    arrfree(pickle->slabs);
    shfree(pickle->texts);
    free(pickle);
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
    return object->type == PICKLE_INTEGER ? object->integer : 0;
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

pickle_value pickle_get(pickle_value dict, const char *key)
{
    const struct object *object = object_of(dict);
    for (size_t i = 0; object && object->type == PICKLE_DICT && i < object->count; i += 2) {
        const char *name = pickle_text(object->items[i]);
        if (name && *name == *key && !strcmp(name, key))
            return object->items[i + 1];
    }
    return 0;
}
