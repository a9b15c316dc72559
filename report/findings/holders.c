#include "report/findings/holders.h"
#include "report/remedies/table.h"

#include <string.h>

enum {
    MOST_LISTED = 3
};

static struct keeper with_largest_site(const struct catalog *catalog, const struct holder_chain *holder)
{
    FOR_EACH (site, holder ? catalog->holder_sites : NULL)
        if (&catalog->holders[site->holder] == holder)
            return (struct keeper){holder, site};
    return (struct keeper){holder};
}

// Only a holder's largest sites are stored, and each thread has its own, so those stand for the rest.
static uint64_t kept_of_growth(const struct finding_context *context, const struct holder_site *first,
                               const struct growth *growth)
{
    const struct catalog *catalog = context->catalog;
    uint64_t stored = 0, grown = 0;
    for (const struct holder_site *made = first;
         made <= &arrlast(catalog->holder_sites) && made->holder == first->holder; made++) {
        stored += made->bytes;
        FOR_EACH (source, growth->sources)
            grown +=
                source->source == call_site_of(context->report->tree, &catalog->sites[made->site])->source
                    ? made->bytes
                    : 0;
    }
    return grown == stored ? catalog->holders[first->holder].bytes : grown;
}

struct keeper keeper_of_growth(const struct finding_context *context, const struct growth *growth)
{
    const struct catalog *catalog = context->catalog;
    struct keeper best = {0};
    uint64_t most = growth->bytes / 4;
    FOR_EACH (made, catalog->holder_sites) {
        const struct holder_chain *holder = &catalog->holders[made->holder];
        // By the exit, the error that ended the job holds all that its frames held.
        if ((made > catalog->holder_sites && made[-1].holder == made->holder) ||
            catalog->sites[made->site].gpu != context->gpu->gpu ||
            (holder->kind == HOLDER_EXCEPTION && catalog->walks[holder->walk].reason == WALK_EXIT))
            continue;
        uint64_t bytes = kept_of_growth(context, made, growth);
        if (bytes > most) {
            most = bytes;
            best = (struct keeper){holder, made};
        }
    }
    return best;
}

const struct contents *failed_contents(const struct finding_context *context)
{
    FOR_EACH (pool, context->report->pools)
        if (pool->pool == context->gpu->failed_request.cause.site->pool && !context->gpu->chosen.event)
            return &pool->contents;
    return NULL;
}

struct keeper keeper_of_kind(const struct finding_context *context, enum holder_kind kind)
{
    const struct contents *contents = failed_contents(context);
    FOR_EACH (holder, contents ? contents->holders : NULL)
        if ((*holder)->kind == kind && context->catalog->walks[(*holder)->walk].reason != WALK_EXIT)
            return with_largest_site(context->catalog, *holder);
    return (struct keeper){0};
}

struct line_text request_label_text(const struct catalog *catalog, row_id label, row_id shape)
{
    const struct label *known = &catalog->labels[label];
    const struct shape *form = &catalog->shapes[shape];
    struct line_text text = {""};
    if (form->sizes)
        text_append(text.text, sizeof text.text, " of %.100s %.40s", form->sizes,
                    form->type ? form->type : "elements");
    if (known->operation)
        text_append(text.text, sizeof text.text, "%s made by %.100s", form->sizes ? "," : "",
                    known->operation);
    if (known->module)
        text_append(text.text, sizeof text.text, " in %.200s", known->module);
    return text;
}

bool holder_is_notebooks(const struct holder_chain *holder)
{
    return text_equal(holder->scope, "IPython");
}

// IPython has more references to these than its own `%reset` or Python's `sys` know of.
static char *fix_for_notebook(const struct holder_chain *holder)
{
    return heap_copy(
        holder->kind == HOLDER_EXCEPTION
            ? "drop the last error: import gc, sys; sys.last_exc = sys.last_value = sys.last_traceback = get_ipython().InteractiveTB.tb = get_ipython().last_execution_result = None; gc.collect()"
            : "drop the results: get_ipython().user_ns_hidden.clear(); get_ipython().displayhook.flush(). From then on, end a cell with `;` or print() where it would show a tensor or a model");
}

static char *fix_for(const struct catalog *catalog, const struct holder_chain *holder, const char *unit)
{
    // Such a variable is not the user's to clear.
    if (holder->in_library)
        return NULL;
    if (holder_is_notebooks(holder))
        return fix_for_notebook(holder);
    const char *name = holder->name, *graph = strstr(name, ".grad_fn"), *element = strstr(name, "[]");
    int variable = (int)(element ? element - name : graph ? graph - name : (ptrdiff_t)strlen(name));
    const struct remedies *remedies = remedies_of(catalog->pools[holder->pool].framework);
    const char *to_host = remedies->to_host ? remedies->to_host : "a copy on the host";
    // One container may hold tensors by several chains, as keys and values.
    uint64_t bytes = element ? 0 : holder->bytes;
    FOR_EACH (other, element ? catalog->holders : NULL)
        if (other->walk == holder->walk && other->pool == holder->pool &&
            !strncmp(other->name, name, (size_t)variable + 2))
            bytes += other->bytes;
    struct short_text size = size_text(bytes);
    switch (holder->kind) {
    case HOLDER_VIEW:
        return heap_format(
            "put %s of each slice in `%.*s`, since a view keeps its whole tensor alive: that saves %s",
            remedies->copy ? remedies->copy : "a .copy()", variable, name,
            size_text(sub_saturating(holder->bytes, holder->shown_bytes)).text);
    case HOLDER_GRAPH:
        return heap_format(
            "call .detach() or .item() on what goes into `%.*s`, since it keeps autograd's graph alive: that saves %s",
            variable, name, size.text);
    case HOLDER_EXCEPTION:
        return text_starts(name, "sys.last_")
                   ? heap_format(
                         "drop the last error, whose traceback keeps %s: sys.last_exc = sys.last_value = sys.last_traceback = None; gc.collect()",
                         size.text)
               : text_starts(name, "sys.exception")
                   ? heap_format(
                         "go on only after the `except` block has ended, as by a flag that it sets: that frees %s",
                         size.text)
                   : heap_format(
                         "keep only the text of the error in `%.*s`, since its traceback keeps %s alive",
                         variable, name, size.text);
    case HOLDER_CYCLE:
        return heap_format(
            "break the reference cycle around `%s`, or call gc.collect() now and then: that frees %s", name,
            size.text);
    case HOLDER_IPC:
        return heap_format(
            "have the other process drop each tensor that it is sent, or send none that it will not open; an exported IPC handle keeps its tensor until then: that frees %s",
            size.text);
    case HOLDER_COROUTINES:
        return NULL;
    default:
        if (!unit)
            return NULL;
        return element
                   ? heap_format(
                         "bound the length of `%.*s` or clear it after each %s, or keep only %s of what goes in: that saves %s",
                         variable, name, unit, to_host, size.text)
                   : heap_format(
                         "keep only %s of each piece of `%s`, and join them once after the loop: that saves %s",
                         to_host, name, size.text);
    }
}

void say_keeper(const struct finding_context *context, struct keeper keeper, const char *unit,
                struct finding *finding)
{
    const struct catalog *catalog = context->catalog;
    const struct holder_chain *holder = keeper.holder;
    if (!holder)
        return;
    bool many = holder->tensors > 1;
    char *said = heap_format("%s held %s: %s tensor%s%s%s.", holder->name, size_text(holder->bytes).text,
                             count_text(holder->tensors).text, many ? "s" : "",
                             many && keeper.site && keeper.site->shape ? ", the largest" : "",
                             keeper.site && (!many || keeper.site->shape)
                                 ? request_label_text(catalog, keeper.site->label, keeper.site->shape).text
                                 : "");
    arrins(finding->evidence, 0, said);
    char *fix = fix_for(catalog, holder, unit);
    if (fix)
        arrins(finding->fixes, 0, fix);
}

void say_holders(const struct finding_context *context, struct finding *finding)
{
    const struct contents *contents = failed_contents(context);
    char list[1024] = "";
    for (ptrdiff_t i = 0; contents && i < MIN(arrlen(contents->holders), MOST_LISTED); i++)
        text_append(list, sizeof list, "%s%s by %.200s", i ? ", " : "",
                    size_text(contents->holders[i]->bytes).text, contents->holders[i]->name);
    if (*list)
        FINDING_SAY(finding->evidence, "Kept alive: %s.", list);
    static const enum holder_kind accidents[] = {HOLDER_VIEW, HOLDER_CYCLE, HOLDER_IPC, HOLDER_EXCEPTION};
    for (size_t i = 0; i < COUNT_OF(accidents); i++) {
        const struct holder_chain *holder = keeper_of_kind(context, accidents[i]).holder;
        char *fix = holder && holder->bytes >= context->gpu->projection.room / 5
                        ? fix_for(context->catalog, holder, NULL)
                        : NULL;
        if (fix)
            arrins(finding->fixes, 0, fix);
    }
}
