// What steps leave behind. It is an error where it filled the GPU.
#include "report/findings/holders.h"
#include "report/findings/verdict.h"

enum {
    FEWEST_HANDLES = 8,
    MOST_REPORTED = 3,
    // A step that keeps so many of a forward pass's tensors keeps its graph.
    FEWEST_IN_A_GRAPH = 2,
    // Briefer growth that a setting carries is only a remark in that finding.
    FEWEST_TURNS_BESIDE_A_FIX = 10,
};

// What one loop leaves behind of one sort: memory, or the handles made at one line with all that they bring.
struct leak {
    const struct growth *growth;
    const struct growing_source *main; // the one to name
    struct held_line *lines;
    struct keeper keeper;
    uint64_t bytes, rate, reached, at_failure;
    uint64_t first_count, last_count, forward_count;
    uint64_t in_graphs; // of `reached`: what the private pools of its graphs reserved
};

static const struct growing_source *handle_at(const struct growth *growth, row_id line)
{
    FOR_EACH (source, growth->sources)
        if (source->site->line == line && kind_is_handle(source->site->kind) &&
            site_makes_handle(source->site) && source->site->kind != KIND_MODULE &&
            source->last.count - source->first.count >= FEWEST_HANDLES)
            return source;
    return NULL;
}

// A handle's size is what its creation was measured to take, which includes the library's allocations then.
static bool is_counted_twice(const struct growth *growth, const struct growing_source *handle)
{
    uint64_t brought = 0;
    FOR_EACH (source, growth->sources)
        if (source->site->line == handle->site->line && source->site->library == handle->site->library &&
            !kind_is_handle(source->site->kind))
            brought += source->bytes;
    return handle->site->kind == KIND_HANDLE && brought >= handle->bytes / 2;
}

static void add_source(struct finding_context *context, struct leak *leak,
                       const struct growing_source *source)
{
    bool counts = !kind_is_handle(leak->main->site->kind) || source == leak->main;
    leak->first_count += counts ? source->first.count : 0;
    leak->last_count += counts ? source->last.count : 0;
    if (is_counted_twice(leak->growth, source) ||
        (source->site->private_pool && leak->main->site->kind == KIND_GRAPH_EXEC))
        return;
    held_lines_add(&leak->lines, source->site,
                   (struct holding){source->bytes, source->last.count - source->first.count});
    leak->bytes += source->bytes;
    leak->rate += source->rate;
    leak->reached += source->reached;
    leak->at_failure += source->at_failure;
    if (call_site_of(context->report->tree, source->site)->activity == ACTIVITY_FORWARD)
        leak->forward_count += source->last.count - source->first.count;
}

static void list_leaks(struct finding_context *context, const struct growth *growth, struct leak **leaks)
{
    ptrdiff_t first = arrlen(*leaks);
    FOR_EACH (source, growth->sources) {
        bool brought =
            kind_is_handle(source->site->kind) || source->site->library || source->site->private_pool;
        const struct growing_source *handle = brought ? handle_at(growth, source->site->line) : NULL;
        if (!handle && kind_is_handle(source->site->kind))
            continue;
        ptrdiff_t at = first;
        while (at < arrlen(*leaks) &&
               (handle ? (*leaks)[at].main != handle : kind_is_handle((*leaks)[at].main->site->kind)))
            at++;
        if (at == arrlen(*leaks))
            arrput(*leaks, ((struct leak){growth, handle ? handle : source}));
        add_source(context, &(*leaks)[at], source);
    }
    for (struct leak *leak = *leaks + first; arrlen(*leaks) > first && leak <= &arrlast(*leaks); leak++) {
        held_lines_rank(&leak->lines, context->catalog);
        FOR_EACH (state, leak->main->site->kind == KIND_GRAPH_EXEC ? context->gpu->peak.pools : NULL)
            leak->in_graphs += state->in_graphs;
        leak->bytes += leak->in_graphs;
        leak->reached += leak->in_graphs;
        if (leak->main->site->kind == KIND_REQUEST)
            leak->keeper = keeper_of_growth(context, growth);
        // The line that keeps the most may do so from many stacks.
        for (ptrdiff_t i = arrlen(growth->sources) - 1; !kind_is_handle(leak->main->site->kind) && i >= 0;
             i--)
            if (growth->sources[i].site->line == leak->lines->line &&
                !kind_is_handle(growth->sources[i].site->kind))
                leak->main = &growth->sources[i];
    }
}

static enum trouble trouble_of(const struct leak *leak)
{
    if (kind_is_handle(leak->main->site->kind))
        return TROUBLE_KEPT_HANDLES;
    if (leak->growth->is_cache && leak->main->by_size)
        return TROUBLE_GROWING_CACHE;
    if (leak->main->by_size)
        return TROUBLE_GROWING_TENSOR;
    const struct loop *loop = leak->growth->loop;
    uint64_t made = loop->work.by_activity[ACTIVITY_FORWARD];
    bool graph = leak->forward_count >= FEWEST_IN_A_GRAPH * (leak->growth->turns - 1) &&
                 4 * leak->forward_count * (loop->turns - 1) >= made * (leak->growth->turns - 1);
    graph |= leak->keeper.holder && leak->keeper.holder->kind == HOLDER_GRAPH;
    return graph ? TROUBLE_KEPT_GRAPH : TROUBLE_KEPT_RESULTS;
}

// Where a line allocates for several callers, as a wrapper does, and only some of them leak: the one that
// does.
static row_id leaking_caller(const struct finding_context *context, const struct leak *leak)
{
    const struct catalog *catalog = context->catalog;
    const struct site *site = leak->main->site;
    row_id own = site_stack(site), found = 0;
    while (own && catalog->stacks[own].frame != site->line)
        own = catalog->stacks[own].caller;
    FOR_EACH (each, own ? context->report->tree->gpus[site->gpu].sources : NULL) {
        row_id other = site_stack(*each);
        bool leaks =
            (*each)->line != site->line || (*each)->kind != site->kind || (*each)->backward != site->backward;
        FOR_EACH (source, leak->growth->sources)
            leaks |= source->site == *each;
        while (!leaks && other && catalog->stacks[other].frame != site->line)
            other = catalog->stacks[other].caller;
        row_id at = own;
        for (; !leaks && at && other && catalog->stacks[at].frame == catalog->stacks[other].frame;
             at = catalog->stacks[at].caller)
            other = catalog->stacks[other].caller;
        while (!leaks && at && !frame_is_users(&catalog->frames[catalog->stacks[at].frame]))
            at = catalog->stacks[at].caller;
        found = !leaks && at && !found ? catalog->stacks[at].frame : found;
    }
    return found;
}

static struct line_text summary_of(const struct finding_context *context, const struct leak *leak)
{
    const struct catalog *catalog = context->catalog;
    const struct site *site = leak->main->site;
    struct line_text text = {""}, line = site->line || site->backward ? site_text(catalog, site)
                                                                      : (struct line_text){"the program"};
    row_id caller = leaking_caller(context, leak);
    if (caller)
        text_append(line.text, sizeof line.text, ", called from %s,", line_text(catalog, caller, false).text);
    if (arrlen(leak->lines) > 1 && leak->lines->holding.bytes < leak->bytes - leak->bytes / 10)
        text_append(line.text, sizeof line.text, ", with %td more line%s,", arrlen(leak->lines) - 1,
                    arrlen(leak->lines) > 2 ? "s" : "");
    struct short_text turns = count_text(leak->growth->turns);
    const char *units =
        unit_name(leak->growth->is_cache ? UNIT_TOKEN : leak->growth->loop->unit, leak->growth->turns);
    if (kind_is_handle(site->kind))
        text_append(
            text.text, sizeof text.text,
            "%s at %s keeps making %s handles that stay alive: %s over %s %s, costing %s", site_action(site),
            line.text, site->kind == KIND_HANDLE ? site->library : kind_name(site->kind),
            count_text(leak->main->last.count).text, turns.text, units, size_text(leak->reached).text);
    else
        text_append(text.text, sizeof text.text,
                    "%s keeps %s more with each of %s %s%s%s, and had reached %s", line.text,
                    size_text(leak->rate).text, turns.text, units, site->call ? ", by " : "",
                    site->call ? site->call : "", size_text(MAX(leak->reached, leak->at_failure)).text);
    if (leak->keeper.holder)
        text_append(text.text, sizeof text.text, ", held by %.200s", leak->keeper.holder->name);
    return text;
}

static void say_growth(const struct finding_context *context, const struct leak *leak,
                       struct finding *finding)
{
    const struct growing_source *main = leak->main;
    enum trouble trouble = trouble_of(leak);
    if (main->by_size)
        FINDING_SAY(finding->evidence, "%s: it went from %s to %s.",
                    trouble == TROUBLE_GROWING_CACHE
                        ? "A cache of keys and values gets larger with each token"
                        : "One tensor gets larger each time, as by concatenation",
                    size_text(main->first.bytes).text, size_text(main->last.bytes).text);
    else
        FINDING_SAY(finding->evidence,
                    "Its live allocations went from %s to %s, and were still growing when %s.",
                    count_text(leak->first_count).text, count_text(leak->last_count).text,
                    leak->growth->ends_in_failure ? "memory ran out" : "the loop ended");
    if (leak->in_graphs >= MIB)
        FINDING_SAY(finding->evidence, "That cost includes %s in the private pools of the graphs.",
                    size_text(leak->in_graphs).text);
    if (trouble == TROUBLE_KEPT_GRAPH)
        FINDING_SAY(
            finding->evidence,
            "Most of each forward pass stays, as it does where a result that is kept still has autograd's graph.");
    if (arrlen(leak->lines) > 1)
        say_held_lines(context->catalog, "Gained", leak->lines, finding);
    remedies_for(trouble, context->catalog, main->site, &finding->fixes);
    if (leak->keeper.holder) {
        // Where the variable is known, advice for every sort of holder is only in the way.
        size_t general = arrlenu(finding->fixes);
        say_keeper(context, leak->keeper,
                   leak->growth->is_cache ? NULL : unit_name(leak->growth->loop->unit, 1), finding);
        while (arrlenu(finding->fixes) > general && trouble == TROUBLE_KEPT_RESULTS &&
               arrlen(finding->fixes) > 1 && !frame_explaining(context->catalog, main->site)) {
            free(arrpop(finding->fixes));
            general--;
        }
    }
}

// The step would have fitted without it, and it is more than a last straw.
static bool fills_the_gpu(const struct finding_context *context, const struct leak *leak,
                          const struct failure *failure)
{
    const struct projection *projection = &context->gpu->projection;
    const struct event *cause = &failure->cause;
    if (!failure->attempt || context->explained[failure == &context->gpu->starved_call])
        return false;
    if (failure == &context->gpu->starved_call)
        return leak->at_failure >= MAX(outside_oom_need(cause), failure->moment.ledger.process_bytes / 10);
    // A pool at its own limit does not compete with what lies outside it. A graph's memory lies within.
    const struct site *kept_at = leak->main->site;
    if (failure_is_at_limit(context->catalog, failure) && kept_at->pool != cause->site->pool &&
        kept_at->kind != KIND_GRAPH_EXEC)
        return false;
    bool own =
        leak->main->by_size && call_site_of(context->report->tree, cause->site)->source == leak->main->source;
    uint64_t kept = leak->at_failure + (own ? cause->size : 0);
    return sub_saturating(projection_known_need(projection), kept) <= projection->room &&
           kept >= projection->room / 20;
}

static bool describe_failure(struct finding_context *context, const struct leak *leak,
                             const struct failure *failure)
{
    const struct event *cause = &failure->cause;
    bool is_request = failure == &context->gpu->failed_request;
    uint64_t count = context->gpu->attempts.counts[failure->attempt->sort];
    FOR_EACH (attempt, context->gpu->attempts.kept)
        count -= attempt->sort == failure->attempt->sort &&
                 attempt->cause.number < turn_starts_event(&leak->growth->loop->cycle->starts, 1);
    char failed[64] = "";
    if (count > 1)
        text_append(failed, sizeof failed, ", and %s %s failed", count_text(count).text,
                    is_request ? "requests" : "calls");
    struct finding *finding =
        finding_add(context, SEVERITY_ERROR, leak->main->site, leak->bytes, "%s filled the GPU%s: %s",
                    trouble_of(leak) == TROUBLE_GROWING_CACHE ? "a growing cache" : "a leak", failed,
                    summary_of(context, leak).text);
    say_growth(context, leak, finding);
    const struct site *site = failure_site(failure);
    FINDING_SAY(finding->evidence, "The %s that failed was only the last straw: %s%s.",
                is_request ? "request" : "call", is_request ? size_text(cause->size).text : site_action(site),
                site_suffix(context->catalog, site).text);
    if (!is_request) {
        context_close(context, failure, finding);
        return true;
    }
    if (!verdict_say_settings(context, finding))
        return false;
    verdict_close(context, finding);
    return true;
}

// A library's own handles that take no memory are not the user's to mend.
static bool is_harmless(const struct finding_context *context, const struct leak *leak)
{
    const struct catalog *catalog = context->catalog;
    const struct site *site = leak->main->site;
    return leak->bytes < MIB && (site->stack || !frame_is_users(&catalog->frames[site->line]));
}

static bool is_told_already(const struct finding_context *context, const struct leak *leak)
{
    FOR_EACH (finding, context->report->findings) {
        if (finding->gpu != context->gpu->gpu)
            continue;
        if (text_equal(finding->kind, "pinned-cache")
                ? leak->main->site->kind == KIND_PINNED
                : text_equal(finding->kind, "fragmentation") && finding->failure_event &&
                      leak->growth == context->gpu->projection.growth &&
                      leak->growth->turns < FEWEST_TURNS_BESIDE_A_FIX)
            return true;
    }
    return false;
}

// Tasks that fail one after another each keep their tensors in an exception.
static bool follows_the_failure(const struct gpu_report *gpu, const struct leak *leak)
{
    const struct failed_attempt *fatal = attempts_first_fatal(&gpu->attempts);
    return fatal &&
           turn_starts_by(&leak->growth->loop->cycle->starts, fatal->cause.number) < FEWEST_TELLING_TURNS;
}

static int largest_first(const void *a, const void *b)
{
    const struct leak *one = a, *two = b;
    return one->bytes != two->bytes ? COMPARE(two->bytes, one->bytes)
                                    : COMPARE(one->main->source, two->main->source);
}

static bool detect(struct finding_context *context, void *evidence)
{
    const struct gpu_report *gpu = context->gpu;
    struct leak *leaks = NULL;
    FOR_EACH (growth, gpu->growths.all)
        list_leaks(context, growth, &leaks);
    ARRAY_SORT(leaks, largest_first);
    bool ok = true;
    int told = 0;
    FOR_EACH (leak, leaks) {
        const struct failure *failure =
            fills_the_gpu(context, leak, &gpu->failed_request) ? &gpu->failed_request
            : fills_the_gpu(context, leak, &gpu->starved_call) ? &gpu->starved_call
                                                               : NULL;
        bool matters = !leak->growth->is_cache && !is_told_already(context, leak) &&
                       !follows_the_failure(gpu, leak) &&
                       (kind_is_handle(leak->main->site->kind) || leak->bytes >= MIB);
        if (ok && failure)
            ok = describe_failure(context, leak, failure);
        else if (matters && told++ < MOST_REPORTED)
            say_growth(context, leak,
                       finding_add(context, is_harmless(context, leak) ? SEVERITY_NOTE : SEVERITY_WARNING,
                                   leak->main->site, leak->bytes, "%s", summary_of(context, leak).text));
        arrfree(leak->lines);
    }
    arrfree(leaks);
    return ok;
}

const struct finding_kind leak_finding = {"leak", .detect = detect, .needs = NEEDS_STEPS};
