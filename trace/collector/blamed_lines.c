#include "trace/collector/blamed_lines.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/lines.h"
#include "trace/model/source_text.h"

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    LARGEST_FILE = 4 * MIB,
    MOST_LINES = 1 << 17,
    LONGEST_LINE = 240,
};

static void set_line(char ***lines, uint64_t number, const char *text)
{
    text += strspn(text, " ");
    size_t length = strnlen(text, LONGEST_LINE);
    while (length && text[length - 1] == ' ')
        length--;
    if (!length || number >= MOST_LINES)
        return;
    while (arrlenu(*lines) <= number)
        arrput(*lines, NULL);
    free((*lines)[number]);
    (*lines)[number] = heap_format("%.*s", (int)length, text);
}

// Null unless it is a plain file that has not changed since `since_us`: a wrong line is worse than none.
static char *read_unchanged(const char *path, int64_t since_us)
{
    struct stat status;
    if (*path != '/' || stat(path, &status) != 0 || !S_ISREG(status.st_mode) ||
        status.st_size > LARGEST_FILE ||
        status.st_mtim.tv_sec * 1000000 + status.st_mtim.tv_nsec / 1000 > since_us)
        return NULL;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return NULL;
    char *text = heap_zeroed((size_t)status.st_size + 1, 1);
    if (read(file, text, (size_t)status.st_size) != status.st_size)
        *text = '\0';
    close(file);
    return text;
}

static bool is_c(const char *path)
{
    static const char *const endings[] = {".c", ".cc", ".cpp", ".cxx", ".cu", ".cuh", ".h", ".hh", ".hpp"};
    return text_index(strrchr(path, '.'), endings, COUNT_OF(endings)) < (int)COUNT_OF(endings);
}

static char **read_lines(const struct frame *frame, int64_t since_us)
{
    // Strings cannot be blanked in a language that we do not know.
    char *text = !frame->module || is_c(frame->file) ? read_unchanged(frame->file, since_us) : NULL,
         **lines = NULL;
    if (!text)
        return NULL;
    char *blanked = heap_resize(NULL, source_blanked_size(text)), *rest = blanked;
    source_blank(text + (text_starts(text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0),
                 is_c(frame->file) ? LANGUAGE_C : LANGUAGE_PYTHON, blanked);
    for (uint64_t number = 1; rest; number++)
        set_line(&lines, number, strsep(&rest, "\n"));
    free(blanked);
    free(text);
    return lines;
}

void blamed_lines_offer(struct blamed_lines *lines, struct catalog *catalog, const char *file,
                        uint64_t number, const char *text)
{
    file = catalog_text(catalog, file);
    char **known = hmget(lines->files, file);
    set_line(&known, number, text);
    hmput(lines->files, file, known);
    lines->next_site = 0;
}

void blamed_lines_store(struct blamed_lines *lines, struct catalog *catalog)
{
    // A resumed trace has some already.
    for (ptrdiff_t i = hmlen(lines->stored) + 1; i < arrlen(catalog->source_lines); i++)
        hmput(lines->stored, catalog->source_lines[i].frame, true);
    for (; lines->next_site < arrlen(catalog->sites); lines->next_site++) {
        row_id id = catalog->sites[lines->next_site].line;
        const struct frame *frame = &catalog->frames[id];
        if (hmget(lines->stored, id) || !frame->file || !frame_is_users(frame))
            continue;
        if (hmgeti(lines->files, frame->file) < 0) {
            char **read = read_lines(frame, catalog->run.started_us);
            hmput(lines->files, frame->file, read);
        }
        char **known = hmget(lines->files, frame->file);
        if ((uint64_t)frame->line < arrlenu(known) && known[frame->line]) {
            arrput(catalog->source_lines,
                   ((struct source_line){id, catalog_text(catalog, known[frame->line])}));
            hmput(lines->stored, id, true);
        }
    }
}

void blamed_lines_free(struct blamed_lines *lines)
{
    for (ptrdiff_t i = 0; i < hmlen(lines->files); i++) {
        FOR_EACH (line, lines->files[i].value)
            free(*line);
        arrfree(lines->files[i].value);
    }
    hmfree(lines->files);
    hmfree(lines->stored);
}
