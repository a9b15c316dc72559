// A *pass* is a run of one GPU's requests that have one activity, such as a backward pass. A failure ends it.
#include "report/analysis/roles.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/ggml.h"

struct request {
    struct judged_request judged;
    enum activity activity;
    uint64_t pass;             // 0 where it was born before the trace's whole history starts
    uint64_t place, backwards; // how many requests and backward passes its GPU had by then
};

struct progress {
    enum activity activity;
    uint64_t pass, failed_pass;
    uint64_t requests, backwards;
    bool has_forward, has_state;
    struct {
        uint64_t key;
        bool value;
    } * weight_sizes;
    struct request *freed; // since the last request: the next one tells whether their pass went on
};

struct judge {
    const struct call_tree *tree;
    role_listener *listener;
    void *context;
    bool infers;
    uint64_t births;
    struct request *live;  // by slot, with no site where it is vacant
    struct progress *gpus; // by row_id
    uint8_t *ggml_roles;   // by site; null in a trace without ggml
    bool *saves;           // by site: it has made activations
};

enum ending {
    FREED_WITHIN, // the pass that is now going on
    FREED_AFTER,  // that pass's last request
    NEVER_FREED,
};

bool roles_are_inferred(const struct catalog *catalog)
{
    FOR_EACH (pool, catalog->pools)
        if (pool_framework(pool)->shows_training)
            return !catalog_has_labels(catalog);
    return !catalog_has_labels(catalog) && catalog_has_ggml(catalog);
}

// Autograd lets go of what it saved as the first backward pass goes by. Where the step was cut short, the
// site's earlier steps speak for it.
static bool was_saved(const struct judge *judge, const struct progress *gpu, const struct request *request,
                      enum ending ending)
{
    uint64_t backwards = gpu->backwards - request->backwards;
    bool in_its_backward = backwards == 1 && gpu->activity == ACTIVITY_BACKWARD;
    if (in_its_backward && (request->activity == ACTIVITY_FORWARD || ending == FREED_WITHIN))
        return true;
    return (in_its_backward || !backwards) && (ending == NEVER_FREED || gpu->failed_pass == gpu->pass) &&
           judge->saves[request->judged.allocation.site - judge->tree->catalog->sites];
}

// A gradient has its weight's size, or at least is dropped after the pass, as cuBLAS's workspace never is.
static enum tensor_role backward_role(struct progress *gpu, const struct request *request, enum ending ending)
{
    if (hmgeti(gpu->weight_sizes, request->judged.allocation.size) >= 0)
        return ROLE_GRADIENT;
    if (ending == NEVER_FREED)
        return ROLE_OTHER;
    if (request->pass != gpu->pass && request->pass != gpu->failed_pass)
        return ROLE_GRADIENT;
    return hmlen(gpu->weight_sizes) ? ROLE_TEMPORARY : ROLE_OTHER;
}

static enum tensor_role infer(const struct judge *judge, struct progress *gpu, const struct request *request,
                              enum ending ending)
{
    bool brief = request->pass == gpu->pass && ending == FREED_WITHIN;
    // A loader may take and drop one large block, to have the pool grow at once.
    if (request->activity == ACTIVITY_WEIGHTS)
        return brief && request->place == gpu->requests ? ROLE_OTHER : ROLE_PARAMETER;
    if (request->activity == ACTIVITY_OPTIMIZER_STATE)
        return ROLE_OPTIMIZER_STATE;
    if (!request->pass)
        return ROLE_OTHER;
    switch (request->activity) {
    case ACTIVITY_BACKWARD:
        return brief ? ROLE_TEMPORARY : backward_role(gpu, request, ending);
    case ACTIVITY_OPTIMIZER:
        if (gpu->backwards > request->backwards)
            return ROLE_OPTIMIZER_STATE;
        return brief || (request->pass == gpu->pass && gpu->has_state) ? ROLE_TEMPORARY : ROLE_OTHER;
    default:
        if (brief && request->activity == ACTIVITY_FORWARD)
            return ROLE_TEMPORARY;
        return was_saved(judge, gpu, request, ending) ? ROLE_ACTIVATION : ROLE_OTHER;
    }
}

static void settle(struct judge *judge, struct request *request, enum ending ending)
{
    const struct catalog *catalog = judge->tree->catalog;
    struct judged_request *judged = &request->judged;
    const struct site *site = judged->allocation.site;
    judged->role = judge->infers ? infer(judge, &judge->gpus[site->gpu], request, ending)
                                 : (enum tensor_role)catalog->labels[judged->allocation.label].role;
    if (judge->ggml_roles && judge->ggml_roles[site - catalog->sites])
        judged->role = judge->ggml_roles[site - catalog->sites];
    judge->saves[site - catalog->sites] |= judged->role == ROLE_ACTIVATION;
    judge->listener(judge->context, judged);
}

static void settle_freed(struct judge *judge, struct progress *gpu, enum ending ending)
{
    FOR_EACH (request, gpu->freed)
        settle(judge, request, ending);
    arrsetlen(gpu->freed, 0);
}

static bool is_inferred(const struct judge *judge, const struct site *site)
{
    return judge->infers && site_framework(judge->tree->catalog, site)->shows_training;
}

// Autograd's own thread has no Python stack, and a snapshot may have no other.
static enum activity activity_at(const struct judge *judge, const struct site *site)
{
    return judge->gpus[site->gpu].has_forward && !site->stack && !site->native_stack
               ? ACTIVITY_BACKWARD
               : call_site_of(judge->tree, site)->activity;
}

static bool is_history(const struct judge *judge, const struct event *event)
{
    return !event->site->restored && event->number > judge->tree->catalog->run.trimmed_event;
}

static void advance(struct judge *judge, struct progress *gpu, enum activity activity)
{
    bool goes_on = activity == gpu->activity && gpu->pass != gpu->failed_pass;
    settle_freed(judge, gpu, goes_on ? FREED_WITHIN : FREED_AFTER);
    gpu->pass += !goes_on;
    gpu->backwards += !goes_on && activity == ACTIVITY_BACKWARD;
    gpu->has_forward |= activity == ACTIVITY_FORWARD;
    gpu->activity = activity;
    gpu->requests++;
}

static void follow_birth(struct judge *judge, const struct event *event)
{
    struct progress *gpu = &judge->gpus[event->site->gpu];
    struct request request = {{*event->allocation, judge->births++, INT64_MAX}};
    if (is_inferred(judge, event->site)) {
        request.activity = activity_at(judge, event->site);
        if (is_history(judge, event)) {
            advance(judge, gpu, request.activity);
            request =
                (struct request){request.judged, request.activity, gpu->pass, gpu->requests, gpu->backwards};
        }
        gpu->has_state |= request.activity == ACTIVITY_OPTIMIZER_STATE;
        if (request.activity == ACTIVITY_WEIGHTS)
            hmput(gpu->weight_sizes, event->size, true);
    }
    while (arrlenu(judge->live) <= event->allocation->slot)
        arrput(judge->live, (struct request){0});
    judge->live[event->allocation->slot] = request;
}

static void follow_end(struct judge *judge, const struct event *event)
{
    struct request *request = &judge->live[event->allocation->slot];
    request->judged.end = event->number;
    if (request->pass)
        arrput(judge->gpus[event->allocation->site->gpu].freed, *request);
    else
        settle(judge, request, FREED_AFTER);
    request->judged.allocation.site = NULL;
}

static bool follow(void *state, const struct event *event)
{
    struct judge *judge = state;
    if (event->allocation && !site_requests(judge->tree->catalog, event->allocation->site))
        return true;
    if (event->allocation && event->type == EVENT_ALLOCATE) {
        follow_birth(judge, event);
    } else if (event->allocation && event->type == EVENT_COMPLETE) {
        follow_end(judge, event);
    } else if (event->type == EVENT_FAILURE && !event->recovered && event->site->kind == KIND_REQUEST &&
               is_inferred(judge, event->site) && is_history(judge, event)) {
        struct progress *gpu = &judge->gpus[event->site->gpu];
        advance(judge, gpu, activity_at(judge, event->site));
        gpu->failed_pass = gpu->pass;
    }
    return true;
}

struct follower roles_start(const struct call_tree *tree, role_listener *listener, void *context)
{
    const struct catalog *catalog = tree->catalog;
    struct judge *judge = HEAP_NEW(struct judge);
    *judge = (struct judge){tree,
                            listener,
                            context,
                            roles_are_inferred(catalog),
                            .gpus = heap_zeroed(arrlenu(catalog->gpus), sizeof *judge->gpus),
                            .saves = heap_zeroed(arrlenu(catalog->sites), sizeof *judge->saves)};
    if (catalog_has_ggml(catalog))
        FOR_EACH (site, catalog->sites)
            arrput(judge->ggml_roles, (uint8_t)ggml_role_of(catalog, site));
    return (struct follower){follow, judge};
}

void roles_finish(struct follower follower)
{
    struct judge *judge = follower.state;
    size_t gpus = arrlenu(judge->tree->catalog->gpus);
    for (size_t gpu = 0; gpu < gpus; gpu++)
        settle_freed(judge, &judge->gpus[gpu], FREED_AFTER);
    FOR_EACH (request, judge->live)
        if (request->judged.allocation.site)
            settle(judge, request, NEVER_FREED);
    for (size_t gpu = 0; gpu < gpus; gpu++) {
        hmfree(judge->gpus[gpu].weight_sizes);
        arrfree(judge->gpus[gpu].freed);
    }
    arrfree(judge->live);
    free(judge->gpus);
    free(judge->saves);
    arrfree(judge->ggml_roles);
    free(judge);
}
