#include "report/render/html/html.h"

#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/render/html/tags.h"
#include "trace/model/lines.h"

// page.html with the styles, the scripts and their licence filled in: see cmake/Page.cmake.
extern const char page_template[];
#define DATA_MARK "@DATA@"

#define ELLIPSIS "…"

enum {
    // It leaves a margin under 5 MB for the notable moments, which are taken whatever they cost.
    PAGE_BYTES = 4400000,
    LONGEST_NAME = 200,
    // Of the report's own JSON, which has no bound on its ranks, findings or sentences.
    LONGEST_SENTENCE = 2000,
    MOST_REPORT_BYTES = 400000,
};

// Between its data's tags, markup would end the element, or change how its end is found.
static bool needs_escape(char letter)
{
    return letter == '<' || letter == '>' || letter == '&';
}

static size_t embedded_size(const char *text)
{
    size_t size = sizeof "\"\"";
    for (; *text; text++)
        size += needs_escape(*text) ? strlen("\\u003c") : *text == '"' || *text == '\\' ? 2 : 1;
    return size;
}

// Cuts between two characters, and says so.
static void shorten(char *text, size_t longest)
{
    if (strlen(text) <= longest)
        return;
    size_t end = longest - strlen(ELLIPSIS);
    while (end && (text[end] & 0xc0) == 0x80)
        end--;
    memcpy(text + end, ELLIPSIS, sizeof ELLIPSIS);
}

int page_text(struct page *page, const char *text)
{
    char *name = text_clean(heap_copy(text ? text : ""));
    shorten(name, LONGEST_NAME);
    ptrdiff_t at = shgeti(page->text_numbers, name);
    if (at < 0 && page->text_bytes < MOST_TEXT_BYTES) {
        at = shputi(page->text_numbers, name, 0);
        page->text_bytes += embedded_size(name);
        cJSON_AddItemToArray(page->texts, cJSON_CreateString(name));
    }
    free(name);
    return at < 0 ? 0 : (int)at;
}

void page_row(cJSON *array, const int64_t *numbers, size_t count)
{
    char row[256] = "";
    for (size_t i = 0; i < count; i++)
        text_append(row, sizeof row, "%c%" PRId64, i ? ',' : '[', numbers[i]);
    text_append(row, sizeof row, "]");
    cJSON_AddItemToArray(array, cJSON_CreateRaw(row));
}

// Shortens the texts and the lists within it, and returns about how large it then is.
// NOLINTNEXTLINE(misc-no-recursion): the document is gpumem's own, and a few levels deep
static size_t trim(cJSON *item, int most_items)
{
    if (cJSON_IsString(item))
        shorten(item->valuestring, LONGEST_SENTENCE);
    size_t size = embedded_size(item->string ? item->string : "") +
                  embedded_size(item->valuestring ? item->valuestring : "false");
    while (cJSON_IsArray(item) && cJSON_GetArrayItem(item, most_items))
        cJSON_DeleteItemFromArray(item, most_items);
    for (cJSON *child = item->child; child; child = child->next)
        size += trim(child, most_items);
    return size;
}

static void add_report(struct page *page)
{
    cJSON *report = json_report(page->report), *rank;
    // The views have more of these.
    cJSON_DeleteItemFromObject(report, "ledgers");
    cJSON_DeleteItemFromObject(report, "pools");
    cJSON_DeleteItemFromObject(report, "tests");
    cJSON *ranks = cJSON_GetObjectItem(report, "ranks"), *findings = cJSON_GetObjectItem(report, "findings");
    cJSON_ArrayForEach(rank, ranks) cJSON_DeleteItemFromObject(rank, "phases");
    json_count(page->data, "rank_count", (uint64_t)cJSON_GetArraySize(ranks));
    json_count(page->data, "finding_count", (uint64_t)cJSON_GetArraySize(findings));
    for (int most_items = 1024; trim(report, most_items) > MOST_REPORT_BYTES && most_items > 1;)
        most_items /= 2;
    cJSON_AddItemToObject(page->data, "report", report);
}

// A row of "source_lines" is a line's place, and its text as the trace stored it. No source file is needed.
static void add_source_lines(struct page *page)
{
    cJSON *rows = cJSON_AddArrayToObject(page->data, "source_lines");
    const struct source_line *lines = page->catalog->source_lines;
    for (ptrdiff_t i = 1; i < MIN(arrlen(lines), MOST_SOURCE_LINES + 1); i++)
        PAGE_ROW(rows, page_text(page, line_text(page->catalog, lines[i].frame, false).text),
                 page_text(page, lines[i].text));
}

static void add_view(struct page *page, row_id gpu)
{
    if (!gpu || page->view_of[gpu] >= 0 || arrlen(page->views) == MOST_VIEWS)
        return;
    page->view_of[gpu] = (int)arrlen(page->views);
    arrput(page->views, (struct view){.gpu = gpu});
}

static void choose_views(struct page *page)
{
    const struct catalog *catalog = page->catalog;
    page->view_of = heap_zeroed(arrlenu(catalog->gpus), sizeof *page->view_of);
    for (size_t gpu = 0; gpu < arrlenu(catalog->gpus); gpu++)
        page->view_of[gpu] = -1;
    add_view(page, page->report->first_gpu);
    FOR_EACH (pool, page->report->pools)
        add_view(page, catalog->pools[pool->pool].gpu);
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++)
        add_view(page, gpu);
    json_count(page->data, "gpu_count", arrlenu(catalog->gpus) - 1);
}

static void measure_room(struct page *page)
{
    char *json = cJSON_PrintUnformatted(page->data);
    page->packed_room = sub_saturating(PAGE_BYTES, strlen(page_template) + embedded_size(json)) / 4 * 3;
    cJSON_free(json);
}

static void print_page(FILE *out, const cJSON *data)
{
    const char *mark = strstr(page_template, DATA_MARK);
    fwrite(page_template, 1, (size_t)(mark - page_template), out);
    char *json = cJSON_PrintUnformatted(data);
    for (const char *at = json; *at; at++) {
        if (needs_escape(*at))
            fprintf(out, "\\u%04x", (unsigned)*at);
        else
            putc(*at, out);
    }
    cJSON_free(json);
    fputs(mark + strlen(DATA_MARK), out);
}

bool render_report_html(FILE *out, struct trace *trace, const struct report *report, struct error *error)
{
    struct page page = {.trace = trace, .report = report, .catalog = report->catalog, .data = json_start()};
    page.texts = cJSON_AddArrayToObject(page.data, "texts");
    sh_new_arena(page.text_numbers);
    page_text(&page, ELLIPSIS);
    json_text(page.data, "version", GPUMEM_VERSION);
    json_text(page.data, "trace", report->path);
    json_count(page.data, "events", (uint64_t)page.catalog->run.last_event);
    add_report(&page);
    choose_views(&page);
    add_source_lines(&page);
    struct tags tags;
    page.tags = &tags;
    bool ok = page_select(&page, error) && page_compare(&page, error);
    measure_room(&page);
    ok = ok && page_series(&page, error);
    if (ok)
        print_page(out, page.data);
    FOR_EACH (view, page.views)
        arrfree(view->points);
    arrfree(page.views);
    free(page.view_of);
    arrfree(page.shares);
    tags_free(&tags);
    shfree(page.text_numbers);
    cJSON_Delete(page.data);
    return ok;
}
