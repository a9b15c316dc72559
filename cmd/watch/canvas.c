#include "cmd/watch/canvas.h"

#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <wchar.h>

#include "lib/array.h"
#include "lib/heap.h"
#include "lib/size.h"
#include "lib/text.h"

enum {
    LONGEST_PAGE = 400,
    LONGEST_TEXT = 2048,
    ESCAPE_MS = 50,
};

static const struct {
    short colour;
    attr_t look;
} inks[] = {
    [INK_PLAIN] = {-1},
    [INK_HEADING] = {-1, A_BOLD},
    [INK_FAINT] = {-1, A_DIM},
    [INK_CHOSEN] = {-1, A_REVERSE},
    [INK_ERROR] = {COLOR_RED, A_BOLD},
    [INK_WARNING] = {COLOR_YELLOW, A_BOLD},
    [INK_IN_USE] = {COLOR_GREEN},
    [INK_RESERVED] = {COLOR_CYAN},
    [INK_OUTSIDE] = {COLOR_MAGENTA},
};

static SCREEN *terminal;
static WINDOW *page;
static bool coloured, unicode;

// A cluster's nodes seldom know the newest terminals, which all understand xterm's codes.
static bool connect_terminal(void)
{
    const char *types[] = {getenv("TERM"), "xterm-256color", "xterm", "vt100"};
    for (size_t i = 0; !terminal && i < COUNT_OF(types) && types[0] && *types[0]; i++)
        terminal = newterm(types[i], stdout, stdin);
    if (terminal && !tigetstr("cup"))
        canvas_close();
    return terminal;
}

bool canvas_open(void)
{
    setlocale(LC_CTYPE, "");
    unicode = text_equal(nl_langinfo(CODESET), "UTF-8");
    // A shell may export the size that it had once, which ncurses would hold to.
    unsetenv("LINES");
    unsetenv("COLUMNS");
    if (!connect_terminal())
        return false;
    cbreak();
    noecho();
    curs_set(0);
    keypad(stdscr, true);
    set_escdelay(ESCAPE_MS);
    const char *no_colour = getenv("NO_COLOR");
    coloured =
        !(no_colour && *no_colour) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t ink = 1; coloured && ink < COUNT_OF(inks); ink++)
        init_pair((short)ink, inks[ink].colour, -1);
    return true;
}

void canvas_close(void)
{
    if (!terminal)
        return;
    if (page)
        delwin(page);
    endwin();
    delscreen(terminal);
    terminal = NULL;
    page = NULL;
}

int canvas_width(void)
{
    return MAX(COLS, 1);
}

int canvas_height(void)
{
    return MAX(LINES - 1, 1);
}

void canvas_clear(void)
{
    if (page)
        delwin(page);
    page = newpad(MAX(LONGEST_PAGE, 2 * LINES), canvas_width());
    if (!page)
        heap_exhausted();
}

// What the locale cannot show becomes '?'.
static size_t widen(const char *text, wchar_t *wide)
{
    size_t length = 0;
    while (*text && length + 1 < LONGEST_TEXT) {
        size_t used = mbrtowc(&wide[length], text, strlen(text), &(mbstate_t){0});
        bool valid = used <= MB_CUR_MAX;
        wide[length] = valid && wcwidth(wide[length]) >= 0 ? wide[length] : L'?';
        text += valid ? used : 1;
        length++;
    }
    wide[length] = L'\0';
    return length;
}

// How many characters fit into so many columns.
static int fitting(const wchar_t *text, int columns)
{
    int count = 0;
    while (text[count] && (columns -= wcwidth(text[count])) >= 0)
        count++;
    return count;
}

static int put_wide(int y, int x, int width, enum ink ink, const wchar_t *text)
{
    int count = fitting(text, MIN(width, canvas_width() - x));
    wattr_set(page, inks[ink].look, (short)(coloured ? ink : 0), NULL);
    if (count)
        mvwaddnwstr(page, y, x, text, count);
    return x + wcswidth(text, (size_t)count);
}

int canvas_put(int y, int x, int width, enum ink ink, const char *format, ...)
{
    char text[LONGEST_TEXT];
    wchar_t wide[LONGEST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    widen(text, wide);
    return put_wide(y, x, width, ink, wide);
}

int canvas_fill(int y, int x, int width, enum ink ink, enum glyph glyph)
{
    const wchar_t *glyphs = unicode ? L" ▁▂▃▄▅▆▇█▒░·" : L" ___#####=-.";
    for (int i = 0; i < width; i++)
        put_wide(y, x + i, 1, ink, (wchar_t[]){glyphs[glyph], L'\0'});
    return x + MAX(width, 0);
}

int canvas_wrap(int y, int x, int indent, const char *text)
{
    wchar_t wide[LONGEST_TEXT];
    widen(text, wide);
    for (const wchar_t *rest = wide; *rest && y < LONGEST_PAGE; y++, x = indent) {
        int count = fitting(rest, canvas_width() - x), gap = count;
        while (rest[count] && gap && rest[gap] != L' ')
            gap--;
        count = gap ? gap : MAX(count, 1);
        put_wide(y, x, wcswidth(rest, (size_t)count), INK_PLAIN, rest);
        rest += count + (rest[count] == L' ');
    }
    return y;
}

void canvas_show(int top, const char *footer)
{
    erase();
    attrset(A_REVERSE);
    mvhline(LINES - 1, 0, ' ' | A_REVERSE, COLS);
    mvaddnstr(LINES - 1, 0, footer, COLS);
    wnoutrefresh(stdscr);
    pnoutrefresh(page, top, 0, 0, 0, canvas_height() - 1, canvas_width() - 1);
    doupdate();
}

enum key canvas_key(int milliseconds)
{
    timeout(milliseconds);
    switch (getch()) {
    case ERR: {
        // A terminal that has gone sends no signal to a process that ignores SIGHUP.
        struct pollfd input = {STDIN_FILENO};
        return poll(&input, 1, 0) > 0 ? PRESSED_QUIT : PRESSED_NOTHING;
    }
    case 'q':
    case 'Q':
        return PRESSED_QUIT;
    case KEY_UP:
    case KEY_BTAB:
    case 'k':
        return PRESSED_UP;
    case KEY_DOWN:
    case '\t':
    case 'j':
        return PRESSED_DOWN;
    case KEY_PPAGE:
    case 'b':
        return PRESSED_PAGE_UP;
    case KEY_NPAGE:
    case ' ':
        return PRESSED_PAGE_DOWN;
    default:
        return PRESSED_OTHER;
    }
}
