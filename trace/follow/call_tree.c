#include "trace/follow/call_tree.h"

#include "lib/containers.h"
#include "trace/model/julia.h"
#include "trace/model/lines.h"

// Not so for segments, lazily loaded code, what a library makes for itself, or a framework's stock of
// streams.
static bool follows_program(const struct catalog *catalog, const struct site *site)
{
    if (site->restored || site->kind == KIND_CONTEXT || site->kind == KIND_MODULE ||
        site->kind == KIND_MAPPING || site->kind == KIND_RANGE)
        return false;
    if (kind_is_handle(site->kind))
        return site_makes_handle(site) &&
               !(site->kind == KIND_STREAM && stack_enters(catalog, site->native_stack, "/libc10_cuda."));
    return site->kind && (site_requests(catalog, site) || (!site->pool && !site->library));
}

static void list_nodes(struct call_tree *tree)
{
    const struct catalog *catalog = tree->catalog;
    enum activity *of_frames = NULL;
    FOR_EACH (frame, catalog->frames)
        arrput(of_frames, frame_activity(frame));
    // A caller comes before its callees.
    for (row_id id = 1; id < arrlen(catalog->stacks); id++) {
        struct call_node caller = tree->nodes[catalog->stacks[id].caller];
        enum activity own = of_frames[catalog->stacks[id].frame];
        tree->nodes[id] = (struct call_node){caller.depth + 1, own ? own : caller.activity};
    }
    arrfree(of_frames);
}

static void list_sites(struct call_tree *tree, struct call_gpu *gpu)
{
    struct {
        struct source_key {
            const char *library;
            row_id stack, forward_stack, pool;
            uint16_t kind, backward;
        } key;
        int32_t value;
    } *sources = NULL;
    bool python = false, pooled = false;
    FOR_EACH (site, gpu->sites) {
        bool follows = follows_program(tree->catalog, *site);
        call_site_of(tree, *site)->follows_program = follows;
        pooled |= (*site)->pool && !pool_framework(&tree->catalog->pools[(*site)->pool])->is_driver;
        python |= follows && (*site)->stack;
        gpu->has_stacks |= follows && ((*site)->stack || (*site)->native_stack);
    }
    FOR_EACH (each, gpu->sites) {
        const struct site *site = *each;
        struct call_site *known = call_site_of(tree, site);
        // A request is the same one at whichever of CUDA.jl's tries it is served.
        row_id asker = julia_try_of(tree->catalog, site).asker, native = asker ? asker : site->native_stack;
        known->node = python ? site->stack : native;
        // A framework makes events and streams at a pace of its own, and a graph only on the way to an
        // executable one.
        bool incidental =
            site->kind == KIND_GRAPH || (pooled && (site->kind == KIND_EVENT || site->kind == KIND_STREAM));
        known->marks_steps =
            known->follows_program && !incidental && (site->backward || known->node || !gpu->has_stacks);
        const struct framework *framework = pool_framework(&tree->catalog->pools[site->pool]);
        known->in_bursts = framework->asks_in_bursts;
        known->in_graphs = framework->runs_graphs;
        known->activity = site->backward ? ACTIVITY_BACKWARD : tree->nodes[known->node].activity;
        // Only some requests have a native stack beside their Python one.
        row_id stack = site->stack || site->forward_stack ? site->stack : native;
        struct source_key key = {site->library, stack,      site->forward_stack,
                                 site->pool,    site->kind, site->backward};
        if (hmgeti(sources, key) < 0) {
            hmput(sources, key, (int32_t)arrlen(gpu->sources));
            arrput(gpu->sources, site);
        }
        known->source = hmget(sources, key);
    }
    hmfree(sources);
}

struct call_tree *call_tree_create(const struct catalog *catalog)
{
    struct call_tree *tree = HEAP_NEW(struct call_tree);
    *tree = (struct call_tree){catalog, heap_zeroed(arrlenu(catalog->stacks), sizeof *tree->nodes),
                               heap_zeroed(arrlenu(catalog->sites), sizeof *tree->sites),
                               heap_zeroed(arrlenu(catalog->gpus), sizeof *tree->gpus)};
    list_nodes(tree);
    FOR_EACH (site, catalog->sites)
        arrput(tree->gpus[site->gpu].sites, site);
    for (row_id gpu = 1; gpu < arrlen(catalog->gpus); gpu++)
        list_sites(tree, &tree->gpus[gpu]);
    return tree;
}

void call_tree_free(struct call_tree *tree)
{
    if (!tree)
        return;
    for (row_id gpu = 0; gpu < arrlen(tree->catalog->gpus); gpu++) {
        arrfree(tree->gpus[gpu].sites);
        arrfree(tree->gpus[gpu].sources);
    }
    free(tree->nodes);
    free(tree->sites);
    free(tree->gpus);
    free(tree);
}

bool call_tree_beneath(const struct call_tree *tree, row_id node, const row_id *nodes)
{
    for (;; node = tree->catalog->stacks[node].caller) {
        FOR_EACH (other, nodes)
            if (*other == node)
                return true;
        if (!node)
            return false;
    }
}
