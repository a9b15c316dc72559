#include "report/analysis/garbage.h"

#include "lib/containers.h"
#include "trace/model/julia.h"

// A collection finds the running step's arrays in use, and often those of the step before.
enum {
    STEPS_IN_USE = 2
};

static void end_collection(struct garbage *garbage)
{
    uint64_t most = 0;
    for (ptrdiff_t i = 0; i < arrlen(garbage->sites); i++) {
        struct garbage_source *source = &garbage->sources[i];
        if (source->collected > most) {
            most = source->collected;
            garbage->now.largest = garbage->sites[i];
        }
        garbage->now.left += kind_fills_pools(garbage->sites[i]->kind) ? source->held.bytes : 0;
        source->survivors = source->held.count;
        source->kept = garbage->in_full ? source->held.count : source->kept;
        source->collected = 0;
    }
    if (garbage->now.freed > garbage->largest.freed)
        garbage->largest = garbage->now;
    garbage->now = (struct collection){0};
    garbage->collecting = garbage->in_full = false;
}

static void follow_free(struct garbage *garbage, struct garbage_source *source, const struct event *event)
{
    enum julia_free how = garbage->frees[event->site - garbage->tree->catalog->sites];
    // With the exit's finalizers, even what was kept goes.
    if (how == FREE_AT_EXIT && garbage->collecting)
        end_collection(garbage);
    source->held = (struct holding){source->held.bytes - event->size, source->held.count - 1};
    source->finalized |= how != FREE_BY_PROGRAM;
    source->dropped |= julia_collected(how);
    garbage->collecting |= julia_collected(how);
    garbage->in_full |= how == FREE_BY_GC_CALL;
    if (julia_collected(how) && kind_fills_pools(event->allocation->site->kind)) {
        source->collected += event->size;
        garbage->now.freed += event->size;
    }
}

void garbage_follow(struct garbage *garbage, const struct event *event)
{
    const struct catalog *catalog = garbage->tree->catalog;
    struct garbage_source *source =
        &garbage->sources[call_site_of(garbage->tree, event_allocation_site(event))->source];
    if (event->type == EVENT_FREE) {
        follow_free(garbage, source, event);
    } else if (event->type == EVENT_ALLOCATE) {
        if (garbage->collecting)
            end_collection(garbage);
        source->held = (struct holding){source->held.bytes + event->size, source->held.count + 1};
    } else if (event_out_of_memory(event)) {
        struct julia_try try = julia_try_of(catalog, event->site);
        garbage->retried_requests += try.asker && !try.again;
        // CUDA.jl gives up only after a full collection, though that may have freed nothing.
        garbage->in_full |= try.asker && !event->recovered;
        if (garbage->collecting || garbage->in_full)
            end_collection(garbage);
    }
}

bool garbage_start(struct garbage *garbage, const struct call_tree *tree, row_id gpu)
{
    const struct catalog *catalog = tree->catalog;
    *garbage = (struct garbage){tree, tree->gpus[gpu].sources};
    if (!process_runs_julia(catalog, catalog->gpus[gpu].process))
        return false;
    garbage->sources = heap_zeroed(arrlenu(garbage->sites) + 1, sizeof *garbage->sources);
    garbage->frees = heap_zeroed(arrlenu(catalog->sites), sizeof *garbage->frees);
    FOR_EACH (site, catalog->sites)
        if (site->process == catalog->gpus[gpu].process)
            garbage->frees[site - catalog->sites] = (uint8_t)julia_free_of(catalog, site);
    for (ptrdiff_t i = 0; i < arrlen(garbage->sites); i++)
        garbage->sources[i].finalized = site_in_cuda_jl(catalog, garbage->sites[i]);
    return true;
}

void garbage_finish(struct garbage *garbage)
{
    if (garbage->collecting)
        end_collection(garbage);
}

void garbage_free(struct garbage *garbage)
{
    free(garbage->sources);
    free(garbage->frees);
}

bool garbage_explains(const struct garbage *garbage, int32_t source, uint64_t count)
{
    const struct garbage_source *own = garbage->sources ? &garbage->sources[source] : NULL;
    return own && own->finalized && (own->dropped ? own->kept : own->survivors) <= STEPS_IN_USE * count;
}
