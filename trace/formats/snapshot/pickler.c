#include "trace/formats/snapshot/pickler.h"

#include <string.h>

#include "lib/containers.h"

// The opcodes that have an argument.
enum {
    PROTOCOL = 0x80,
    INTEGER_1 = 'K',
    INTEGER_4 = 'J',
    LONG = 0x8a,
    TEXT = 'X',
    PUT = 'r',
    GET_1 = 'h',
    GET_4 = 'j',
};

static void put_bytes(struct pickler *pickler, int opcode, uint64_t argument, int width)
{
    putc(opcode, pickler->out);
    for (int i = 0; i < width; i++)
        putc((uint8_t)(argument >> 8 * i), pickler->out);
}

void pickler_start(struct pickler *pickler, FILE *out)
{
    *pickler = (struct pickler){.out = out};
    put_bytes(pickler, PROTOCOL, 2, 1);
}

void pickler_free(struct pickler *pickler)
{
    hmfree(pickler->memo);
}

void pickler_put(struct pickler *pickler, enum opcode opcode)
{
    putc(opcode, pickler->out);
}

void pickler_number(struct pickler *pickler, uint64_t number)
{
    if (number <= UINT8_MAX) {
        put_bytes(pickler, INTEGER_1, number, 1);
    } else if (number <= INT32_MAX) {
        put_bytes(pickler, INTEGER_4, number, 4);
    } else {
        // It is signed, so the width leaves room for a top bit of 0.
        int width = 5;
        while (width < 8 && number >> (8 * width - 1))
            width++;
        putc(LONG, pickler->out);
        put_bytes(pickler, width, number & INT64_MAX, width);
    }
}

void pickler_text(struct pickler *pickler, const char *text)
{
    if (pickler_recall(pickler, text))
        return;
    put_bytes(pickler, TEXT, strlen(text), 4);
    fputs(text, pickler->out);
    pickler_remember(pickler, text);
}

bool pickler_recall(struct pickler *pickler, const void *identity)
{
    ptrdiff_t at = hmgeti(pickler->memo, identity);
    if (at >= 0)
        put_bytes(pickler, at <= UINT8_MAX ? GET_1 : GET_4, (uint64_t)at, at <= UINT8_MAX ? 1 : 4);
    return at >= 0;
}

void pickler_remember(struct pickler *pickler, const void *identity)
{
    put_bytes(pickler, PUT, hmlenu(pickler->memo), 4);
    hmput(pickler->memo, identity, 0);
}
