#include "report/analysis/suite.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/test_phases.h"

struct open_test {
    size_t run;
    struct line_use {
        row_id key;
        uint64_t bytes;
        const struct site *site;
    } * lines; // a hash map
};

struct suite_search {
    const struct catalog *catalog;
    bool *counts; // by pool
    struct test_process {
        struct open_test *open;
        size_t *changed; // runs that have freed something since a test last ended
    } * processes;
    size_t *makers; // by slot: one more than the run that made the request, or 0
};

static void begin(struct suite *suite, struct test_process *process, const struct event *event)
{
    arrput(process->open, (struct open_test){arrlenu(suite->runs)});
    arrput(suite->runs, ((struct test_run){{event->text ? event->text : "unnamed"}}));
}

static void end(struct suite *suite, struct test_process *process)
{
    struct open_test test = arrpop(process->open);
    struct test_run *run = &suite->runs[test.run];
    run->use.left = run->use.kept = run->live;
    uint64_t most = 0;
    for (ptrdiff_t i = 0; i < hmlen(test.lines); i++) {
        run->site = test.lines[i].bytes > most ? test.lines[i].site : run->site;
        most = MAX(most, test.lines[i].bytes);
    }
    hmfree(test.lines);
    FOR_EACH (changed, process->changed)
        suite->runs[*changed].use.kept = suite->runs[*changed].live;
    ARRAY_CLEAR(process->changed);
}

// A library's workspace is made once, in whichever test comes first.
static bool is_tests_own(const struct suite_search *search, const struct allocation *request)
{
    return search->counts[request->site->pool] && site_requests(search->catalog, request->site) &&
           search->catalog->labels[request->label].role != ROLE_WORKSPACE;
}

static void take(struct suite *suite, struct test_process *process, const struct allocation *request)
{
    struct suite_search *search = suite->search;
    while (arrlenu(search->makers) <= request->slot)
        arrput(search->makers, 0);
    search->makers[request->slot] = 0;
    if (!arrlen(process->open) || !is_tests_own(search, request))
        return;
    struct open_test *test = &arrlast(process->open);
    struct test_run *run = &suite->runs[test->run];
    search->makers[request->slot] = test->run + 1;
    run->live += request->size;
    run->use.peak = MAX(run->use.peak, run->live);
    row_id line = request->site->line;
    if (hmgeti(test->lines, line) < 0)
        hmputs(test->lines, ((struct line_use){line, .site = request->site}));
    hmgetp(test->lines, line)->bytes += request->size;
}

static void give_back(struct suite *suite, struct test_process *process, const struct allocation *request)
{
    size_t maker = suite->search->makers[request->slot];
    if (!maker--)
        return;
    suite->runs[maker].live -= request->size;
    FOR_EACH (test, process->open) {
        if (test->run == maker) {
            hmgetp(test->lines, request->site->line)->bytes -= request->size;
            return;
        }
    }
    arrput(process->changed, maker);
}

static bool follow(void *state, const struct event *event)
{
    struct suite *suite = state;
    struct test_process *process = &suite->search->processes[event_allocation_site(event)->process];
    if (event->type == EVENT_ALLOCATE)
        take(suite, process, event->allocation);
    else if (event->type == EVENT_FREE)
        give_back(suite, process, event->allocation);
    else if (event_bounds_test(event) && event->type == EVENT_PHASE_BEGIN)
        begin(suite, process, event);
    else if (event_bounds_test(event) && arrlen(process->open))
        end(suite, process);
    return true;
}

struct follower suite_start(struct suite *suite, const struct catalog *catalog)
{
    if (!suite->has_tests)
        return (struct follower){0};
    struct suite_search *search = suite->search = HEAP_NEW(struct suite_search);
    *search = (struct suite_search){catalog, heap_zeroed(arrlenu(catalog->pools), sizeof(bool)),
                                    heap_zeroed(arrlenu(catalog->processes), sizeof(struct test_process))};
    for (row_id pool = 1; pool < arrlen(catalog->pools); pool++)
        search->counts[pool] = catalog_pool_counts(catalog, pool);
    return (struct follower){follow, suite, .skips = SKIPS_COMPLETIONS};
}

// A test that has not ended has left nothing yet.
void suite_finish(struct suite *suite)
{
    struct suite_search *search = suite->search;
    if (!search)
        return;
    for (size_t i = 0; i < arrlenu(search->catalog->processes); i++) {
        FOR_EACH (test, search->processes[i].open)
            hmfree(test->lines);
        arrfree(search->processes[i].open);
        arrfree(search->processes[i].changed);
    }
    arrfree(search->makers);
    free(search->processes);
    free(search->counts);
    free(search);
    suite->search = NULL;
}

void suite_free(struct suite *suite)
{
    arrfree(suite->runs);
}
