// Python's unpickling machine, without the instructions that call code.
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/formats/snapshot/pickle_objects.h"

enum {
    MOST_NESTING = 200,
    LONGEST_TEXT = 1 << 24,
    KEPT_TEXT = 4096,
    // A file may take its allowance and this many times its size. No plain snapshot comes near that.
    MOST_EXPANSION = 32,
};
#define MEMORY_ALLOWANCE (768 * MIB)
#define UNTAKEN_ALLOWANCE (128 * MIB)

struct machine {
    struct pickle *pickle;
    const struct pickle_taker *taker;
    struct input *input;
    struct error *error;
    const uint8_t *start, *at, *end; // what the input last showed
    uint64_t last_taken;             // the offset
    pickle_value *stack, *memo;
    size_t *marks;
    bool has_protocol;
    char text[KEPT_TEXT + 1];
};

static uint64_t offset(const struct machine *machine)
{
    return input_offset(machine->input) + (uint64_t)(machine->at - machine->start);
}

static bool damaged(struct machine *machine)
{
    return FAIL(machine->error, "the pickle is damaged at byte %s", count_text(offset(machine)).text);
}

static bool refill(struct machine *machine)
{
    struct input *input = machine->input;
    input_skip(input, (size_t)(machine->at - machine->start));
    uint64_t memory =
        machine->pickle->bytes + (arrlenu(machine->stack) + arrlenu(machine->memo)) * sizeof(pickle_value);
    if (input_outgrown(input, memory, MEMORY_ALLOWANCE, MOST_EXPANSION) ||
        input_outgrown(input, input_offset(input) - machine->last_taken, UNTAKEN_ALLOWANCE, MOST_EXPANSION))
        return FAIL_BOMB(machine->error, MOST_EXPANSION);
    size_t size;
    if (!input_need(input, &machine->start, &size, machine->error))
        return false;
    machine->at = machine->start;
    machine->end = machine->start + size;
    return true;
}

// With a null `out`, skips the bytes.
static bool read_bytes(struct machine *machine, void *out, size_t size)
{
    for (size_t done = 0, part; done < size; done += part, machine->at += part) {
        if (machine->at == machine->end && !refill(machine))
            return false;
        part = MIN(size - done, (size_t)(machine->end - machine->at));
        if (out)
            memcpy((char *)out + done, machine->at, part);
    }
    return true;
}

// Little-endian, as x86-64 and the format both are.
static inline bool read_number(struct machine *machine, size_t size, uint64_t *number)
{
    uint64_t word = 0;
    if (machine->end - machine->at < (ptrdiff_t)sizeof word) {
        *number = 0;
        return read_bytes(machine, number, size);
    }
    memcpy(&word, machine->at, sizeof word);
    *number = word & UINT64_MAX >> 8 * (sizeof word - size);
    machine->at += size;
    return true;
}

static inline bool push(struct machine *machine, pickle_value value)
{
    arrput(machine->stack, value);
    return true;
}

static bool too_deep(struct machine *machine)
{
    return FAIL(machine->error, "the pickle nests too deeply");
}

// With no mark open, all that is on the stack is still being filled: containers and their keys.
static bool push_new(struct machine *machine, enum pickle_type type)
{
    return (arrlen(machine->marks) || arrlen(machine->stack) / 2 <= MOST_NESTING || too_deep(machine)) &&
           push(machine, pickle_new(machine->pickle, (struct object){.type = type}));
}

static bool push_integer(struct machine *machine, int64_t number)
{
    if (number >= 0)
        return push(machine, (uint64_t)number << 1 | 1);
    return push(machine,
                pickle_new(machine->pickle, (struct object){.type = PICKLE_INTEGER, .integer = number}));
}

// Keeps the start of a long one.
static bool read_string(struct machine *machine, size_t length_size, size_t *kept)
{
    uint64_t length;
    if (!read_number(machine, length_size, &length))
        return false;
    if (length > LONGEST_TEXT)
        return FAIL(machine->error, "the pickle claims a string of %s", size_text(length).text);
    *kept = MIN(length, KEPT_TEXT);
    machine->text[*kept] = '\0';
    return read_bytes(machine, machine->text, *kept) && read_bytes(machine, NULL, length - *kept);
}

static bool load_text(struct machine *machine, size_t length_size)
{
    size_t length;
    return read_string(machine, length_size, &length) &&
           push(machine, pickle_new_text(machine->pickle, machine->text));
}

// One that does not fit in 64 bits reads as -1, which no size or address is.
static bool load_long(struct machine *machine, size_t length_size)
{
    size_t length;
    if (!read_string(machine, length_size, &length))
        return false;
    uint64_t number = length && machine->text[length - 1] & 0x80 ? UINT64_MAX : 0;
    for (size_t i = length; i--;)
        number = number << 8 | (uint8_t)machine->text[i];
    bool fits = length <= sizeof number || (length == sizeof number + 1 && !machine->text[sizeof number]);
    return push_integer(machine, fits ? (int64_t)number : -1);
}

static bool offer(struct machine *machine, pickle_value list, pickle_value item)
{
    const struct pickle_taker *taker = machine->taker;
    enum pickle_type type = pickle_type(item);
    int64_t token;
    if ((type != PICKLE_DICT && type != PICKLE_TAKEN) || !taker->take(taker->context, list, item, &token))
        return false;
    if (type == PICKLE_DICT)
        pickle_mark_taken(machine->pickle, object_of(item), token);
    machine->pickle->bytes += taker->item_bytes;
    machine->last_taken = offset(machine);
    return true;
}

// Moves what lies above `from` on the stack into a list or dict.
static bool fill(struct machine *machine, pickle_value container, enum pickle_type type, size_t from)
{
    size_t height = arrlenu(machine->stack), first = from;
    struct object *object = object_of(container);
    if (!object || object->type != type || (type == PICKLE_DICT && (height - from) % 2) ||
        object->count + (height - from) > MOST_ITEMS)
        return damaged(machine);
    while (type == PICKLE_LIST && !object->count && first < height &&
           offer(machine, container, machine->stack[first]))
        first++;
    if (first < height)
        pickle_append(machine->pickle, object, machine->stack + first, height - first);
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
    pickle_value built = pickle_new(machine->pickle, (struct object){.type = type});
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
        machine->has_protocol = true;
        return read_number(machine, 1, &number) &&
               (number <= 5 || FAIL(machine->error, "pickle protocol %d is too new", (int)number));
    case 0x95: // FRAME
        return read_number(machine, 8, &number);
    case '(': // MARK
        arrput(machine->marks, arrlenu(machine->stack));
        return arrlen(machine->marks) <= MOST_NESTING || too_deep(machine);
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
        // PUT, GET, INT, LONG, FLOAT, STRING and UNICODE
        if (opcode && strchr("pgILFSV", opcode) && !machine->has_protocol)
            return FAIL(machine->error, "the pickle is written as text; save it with protocol 2 or later");
        return damaged(machine);
    }
}

static bool run(struct machine *machine)
{
    for (;;) {
        if (machine->at == machine->end && !refill(machine))
            return false;
        uint8_t opcode = *machine->at++;
        if (opcode == '.')
            break;
        if (!step(machine, opcode))
            return false;
    }
    if (arrlen(machine->stack) != 1)
        return damaged(machine);
    machine->pickle->root = machine->stack[0];
    input_skip(machine->input, (size_t)(machine->at - machine->start));
    return true;
}

bool pickle_load(struct input *input, const struct pickle_taker *taker, struct pickle **pickle,
                 struct error *error)
{
    *pickle = pickle_create();
    struct machine machine = {
        .pickle = *pickle, .taker = taker, .input = input, .error = error, .last_taken = input_offset(input)};
    bool loaded = run(&machine);
    arrfree(machine.stack);
    arrfree(machine.memo);
    arrfree(machine.marks);
    if (!loaded)
        pickle_free(*pickle);
    return loaded;
}
