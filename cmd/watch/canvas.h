// The terminal, by way of ncurses: a page that may be longer than the screen, above one line that stays.
#pragma once

#include <stdbool.h>

#include "lib/error.h"

enum ink {
    INK_PLAIN,
    INK_HEADING,
    INK_FAINT,
    INK_CHOSEN,
    INK_ERROR,
    INK_WARNING,
    INK_IN_USE,
    INK_RESERVED,
    INK_OUTSIDE,
};

// From empty to full, in eighths of a cell's height.
enum glyph {
    GLYPH_EMPTY,
    GLYPH_FULL = 8,
    GLYPH_DARK,
    GLYPH_LIGHT,
    GLYPH_DOT,
};

enum key {
    PRESSED_NOTHING,
    PRESSED_OTHER, // or the screen has another size
    PRESSED_QUIT,
    PRESSED_UP,
    PRESSED_DOWN,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
};

// False where the terminal cannot show a page.
bool canvas_open(void);
void canvas_close(void);

int canvas_width(void);
// Of the part of the page that shows.
int canvas_height(void);

void canvas_clear(void);
// Each writes at most `width` columns, and returns the column after its last.
int canvas_put(int y, int x, int width, enum ink ink, const char *format, ...) PRINTF_LIKE(5);
int canvas_fill(int y, int x, int width, enum ink ink, enum glyph glyph);
// Breaks the text at its spaces, and returns the line after its last. Later lines start at `indent`.
int canvas_wrap(int y, int x, int indent, const char *text);
// Shows the page from line `top` on.
void canvas_show(int top, const char *footer);

enum key canvas_key(int milliseconds);
