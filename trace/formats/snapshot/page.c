// The page of PyTorch's trace_plot or segment_plot has the snapshot's pickle in a line of its script:
//
//     const local_files = [{"name": "snapshot.pickle", "base64": "gASV..."}]
#include <ctype.h>
#include <string.h>

#include "lib/decoder.h"
#include "lib/text.h"
#include "trace/formats/import.h"
#include "trace/formats/snapshot/snapshot.h"
#include "trace/store/temporary.h"

struct page {
    struct decoder decoder;
    struct input *input;
    struct error *error;
    int byte; // the last one taken
};

static bool advance(struct page *page)
{
    return decoder_next(&page->decoder, page->input, &page->byte, page->error);
}

// Takes all up to the end of the word, or of the file. The word's first letter is in it only once.
static bool pass(struct page *page, const char *word)
{
    for (const char *next = word; *next && page->byte != EOF;) {
        if (!advance(page))
            return false;
        next = page->byte == *next ? next + 1 : word + (page->byte == *word);
    }
    return true;
}

static int digit_of(int letter)
{
    return isupper(letter)   ? letter - 'A'
           : islower(letter) ? letter - 'a' + 26
           : isdigit(letter) ? letter - '0' + 52
           : letter == '+'   ? 62
           : letter == '/'   ? 63
                             : -1;
}

static bool is_quote(int letter)
{
    return letter == '"' || letter == '\'';
}

// From just after the key. An editor may have changed the quotes, or wrapped the line.
static bool decode_value(struct page *page, FILE *out)
{
    if (!pass(page, ":"))
        return false;
    while (page->byte != EOF && !is_quote(page->byte))
        if (!advance(page))
            return false;
    for (unsigned bits = 0, count = 0;;) {
        if (!advance(page))
            return false;
        int digit = digit_of(page->byte);
        if (is_quote(page->byte))
            return true;
        if (digit < 0 && page->byte != '=' && page->byte != '\\' && !isspace(page->byte))
            return FAIL(page->error, "the snapshot in the page is %s",
                        page->byte == EOF ? "cut short" : "damaged");
        if (digit < 0)
            continue;
        bits = (bits << 6 | (unsigned)digit) & 0xffff;
        if ((count += 6) >= 8)
            putc_unlocked((int)(bits >> (count -= 8) & 0xff), out);
    }
}

bool page_extract(struct input *input, FILE *out, struct error *error)
{
    struct page page = {.input = input, .error = error};
    bool ok = pass(&page, "_files"), found = false;
    while (ok && (ok = pass(&page, "base64")) && page.byte != EOF)
        ok = found = decode_value(&page, out);
    decoder_free(&page.decoder);
    return ok &&
           (found ||
            FAIL(error, "the page holds no snapshot; save one with torch.cuda.memory._dump_snapshot()"));
}

static bool import(struct input *input, struct writer *writer, struct error *error)
{
    FILE *pickles;
    if (!temporary_file(&pickles, error))
        return false;
    if (!page_extract(input, pickles, error) || !((!ferror(pickles) && fseek(pickles, 0, SEEK_SET) == 0) ||
                                                  FAIL_ERRNO(error, "cannot write a temporary file"))) {
        fclose(pickles);
        return false;
    }
    struct input *inner;
    if (!input_adopt(pickles, &inner, error))
        return false;
    bool ok = snapshot_import(inner, writer, error);
    input_close(inner);
    return ok;
}

static bool recognises(const uint8_t *start, size_t size)
{
    struct text_start preview = decoder_preview(start, size);
    return *preview.text == '<' && text_has(preview.text, "local_files");
}

const struct importer snapshot_page_importer = {
    .name = "pytorch-snapshot",
    .files = "the pages of PyTorch's trace_plot",
    .recognises = recognises,
    .import = import,
};
