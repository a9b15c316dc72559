// Writes a pickle as it goes, with only those opcodes that PyTorch's viewer knows: it has an unpickler of its
// own, in JavaScript.
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum opcode {
    OPCODE_LIST = ']',
    OPCODE_APPEND = 'a', // the value on top joins the list below it
    OPCODE_DICT = '}',
    OPCODE_MARK = '(',
    OPCODE_SET_ITEMS = 'u', // the keys and values since the mark join the dict below it
    OPCODE_PAIR = 0x86,
    OPCODE_TRUE = 0x88,
    OPCODE_FALSE = 0x89,
    OPCODE_STOP = '.',
};

struct pickler {
    FILE *out;
    // A value that was written once is named by its place in here from then on.
    struct {
        const void *key;
        char value;
    } * memo;
};

void pickler_start(struct pickler *pickler, FILE *out);
void pickler_free(struct pickler *pickler);

void pickler_put(struct pickler *pickler, enum opcode opcode);
void pickler_number(struct pickler *pickler, uint64_t number);
// The text must outlast the pickler.
void pickler_text(struct pickler *pickler, const char *text);

// Repeats the value that was remembered as `identity`; false where there is none.
bool pickler_recall(struct pickler *pickler, const void *identity);
// Remembers the value that was just written.
void pickler_remember(struct pickler *pickler, const void *identity);
