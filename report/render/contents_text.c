#include "lib/containers.h"
#include "lib/text.h"
#include "report/render/sections.h"
#include "report/render/text.h"
#include "trace/model/ggml.h"

enum {
    BAR_COLUMNS = 12,
    MOST_MODULES = 2, // of each role
    MOST_ROWS = 3,    // of tensors, and of holders
};

// Below a hundredth of the whole, nothing is worth a row.
static bool is_slight(uint64_t bytes, uint64_t whole)
{
    return bytes < whole / 100;
}

static struct line_text bar(uint64_t bytes, uint64_t whole)
{
    struct line_text bar = {""};
    int halves = (int)((double)bytes / (double)whole * 2 * BAR_COLUMNS + 0.5);
    for (; halves > 0; halves -= 2)
        text_append(bar.text, sizeof bar.text, "%s", halves > 1 ? "█" : "▌");
    return bar;
}

static struct line_text largest_modules(const struct contents *contents, enum tensor_role role)
{
    struct line_text list = {""};
    struct contents_part *modules = contents_split(contents, SPLIT_MODULE, role);
    int listed = 0;
    FOR_EACH (module, modules)
        if (module->name && !is_slight(module->bytes, contents->bytes) && listed++ < MOST_MODULES)
            text_append(list.text, sizeof list.text, "%s%.100s %s", listed > 1 ? ", " : "", module->name,
                        size_text(module->bytes).text);
    arrfree(modules);
    return list;
}

static void put_role(struct document *document, const char *name, uint64_t bytes, uint64_t whole,
                     const char *modules)
{
    document_cell(document, "%s", name);
    document_cell(document, "%s", size_text(bytes).text);
    document_cell(document, "%s", bar(bytes, whole).text);
    document_cell(document, "%s", modules);
}

static void put_roles(struct document *document, const struct contents *contents)
{
    struct contents_part *roles = contents_split(contents, SPLIT_ROLE, ROLE_COUNT);
    uint64_t rest = 0;
    bool headed = document->markdown;
    document_table(document, "lrll", headed ? "role" : "", headed ? "held" : "", "",
                   headed ? "largest modules" : "");
    FOR_EACH (role, roles) {
        // One more takes no more room than the rest would.
        if (!contents->of_ggml && is_slight(role->bytes, contents->bytes) &&
            (rest || role != &arrlast(roles))) {
            rest += role->bytes;
            continue;
        }
        put_role(document, contents->of_ggml ? ggml_role_title(role_named(role->name)) : role->name,
                 role->bytes, contents->bytes, largest_modules(contents, role_named(role->name)).text);
    }
    if (rest)
        put_role(document, "the rest", rest, contents->bytes, "");
    document_end_table(document);
    arrfree(roles);
}

static void put_tensors(struct document *document, const struct catalog *catalog,
                        const struct contents *contents)
{
    int rows = 0;
    FOR_EACH (group, contents->groups) {
        const struct shape *shape = &catalog->shapes[group->key.shape];
        if (!shape->sizes || is_slight(group->bytes, contents->bytes) || rows++ >= MOST_ROWS)
            continue;
        document_cell(document, "%s", rows > 1 ? "" : "tensors");
        document_cell(document, "%s", size_text(group->bytes).text);
        document_cell(document, "%s × %s %s, %s%s%s %s %s", count_text(group->count).text, shape->sizes,
                      shape->type ? shape->type : "", role_name(group->key.role),
                      group->key.operation ? " from " : "", group->key.operation ? group->key.operation : "",
                      group->key.module ? "in" : "at",
                      group->key.module ? group->key.module : site_text(catalog, group->site).text);
    }
}

static void put_holders(struct document *document, const struct contents *contents)
{
    static const char *const remarks[HOLDER_KIND_COUNT] = {
        [HOLDER_VARIABLE] = "",
        [HOLDER_VIEW] = ", through views",
        [HOLDER_GRAPH] = ", through autograd's graph",
        [HOLDER_EXCEPTION] = ", through an exception's frames",
        [HOLDER_CYCLE] = ", in a cycle that waits for the garbage collector",
        [HOLDER_IPC] = ", for another process",
        [HOLDER_COROUTINES] = ", in coroutines that wait",
        [HOLDER_THREADS] = ", on several threads",
    };
    int rows = 0;
    FOR_EACH (each, contents->holders) {
        const struct holder_chain *holder = *each;
        if (is_slight(holder->bytes, contents->bytes) || rows++ >= MOST_ROWS)
            break;
        document_cell(document, "%s", rows > 1 ? "" : "held by");
        document_cell(document, "%s", size_text(holder->bytes).text);
        document_cell(document, "%s%s%s: %s tensor%s%s", holder->name, holder->scope ? " in " : "",
                      holder->scope ? holder->scope : "", count_text(holder->tensors).text,
                      holder->tensors == 1 ? "" : "s", remarks[holder->kind]);
    }
}

static bool has_rows(const struct contents *contents)
{
    FOR_EACH (group, contents->groups)
        if (group->key.shape)
            return true;
    return (contents->labelled && contents_has_roles(contents)) || contents->holders || contents->of_ggml;
}

void section_contents(struct document *document, const struct report *report)
{
    FOR_EACH (pool, report->pools) {
        const struct contents *contents = &pool->contents;
        if (contents->gpu != report->first_gpu || !contents->bytes || !has_rows(contents))
            continue;
        const char *moment;
        gpu_report_moment(&report->gpus[contents->gpu], &moment);
        document_heading(document, "Live in %s at the %s: %s",
                         contents->of_ggml ? "llama.cpp's buffers"
                                           : pool_title(&report->catalog->pools[pool->pool]),
                         moment, size_text(contents->bytes).text);
        if (contents_has_roles(contents))
            put_roles(document, contents);
        document_table(document, "lrl", "", "", "");
        put_tensors(document, report->catalog, contents);
        put_holders(document, contents);
        document_end_table(document);
    }
}

struct line_text text_inferred_roles(const struct report *report, const struct contents *contents)
{
    struct line_text text = {""};
    if (!contents->inferred)
        return text;
    const char *moment;
    gpu_report_moment(&report->gpus[contents->gpu], &moment);
    text_append(text.text, sizeof text.text, "inferred, at the %s:", moment);
    struct contents_part *roles = contents_split(contents, SPLIT_ROLE, ROLE_COUNT);
    FOR_EACH (role, roles)
        if (!is_slight(role->bytes, contents->bytes))
            text_append(text.text, sizeof text.text, "%s %s %s", role == roles ? "" : ",", role->name,
                        size_text(role->bytes).text);
    arrfree(roles);
    return text;
}
