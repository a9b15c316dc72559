#include "report/analysis/ledger.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/follow/other_processes.h"

static const struct {
    const char *key, *title;
} owners[] = {
    [OWNER_POOL] = {"pool"},
    [OWNER_LIBRARY] = {"library"},
    [OWNER_RESERVE] = {"reserve", "gpumem's reserve"},
    [OWNER_CONTEXT] = {"context", "context"},
    [OWNER_RECORDER] = {"recorder", "gpumem's recorder"},
    [OWNER_CODE] = {"code", "loaded code"},
    [OWNER_STACKS] = {"kernel-stacks", "kernel stacks"},
    [OWNER_STREAMS] = {"streams", "streams"},
    [OWNER_GRAPHS] = {"graphs", "graphs"},
    [OWNER_ROUNDING] = {"rounding", "driver's rounding"},
    [OWNER_UNEXPLAINED] = {"unexplained", "unexplained"},
};

const char *owner_key(enum owner owner)
{
    return owners[owner].key;
}

const char *account_title(const struct account *account, const struct catalog *catalog)
{
    return account->pool      ? pool_title(&catalog->pools[account->pool])
           : account->library ? account->library
                              : owners[account->owner].title;
}

struct account *ledger_account(struct ledger *ledger, enum owner owner, row_id pool, const char *library)
{
    FOR_EACH (account, ledger->accounts)
        if (account->owner == owner && account->pool == pool && account->library == library)
            return account;
    arrput(ledger->accounts, ((struct account){.owner = owner, .pool = pool, .library = library}));
    return &arrlast(ledger->accounts);
}

static void book(struct account *account, int64_t bytes, const struct event *event)
{
    account->bytes += bytes;
    account->peak_bytes = MAX(account->peak_bytes, account->bytes);
    if (bytes > account->largest.bytes) {
        account->largest.bytes = bytes;
        account->largest.site = event->site;
        account->largest.kernel = event->type == EVENT_MEASUREMENT ? event->text : NULL;
    }
}

static enum owner owner_of_change(const struct site *site)
{
    switch (site->kind) {
    case KIND_NONE:
        return OWNER_UNEXPLAINED;
    case KIND_CONTEXT:
        return OWNER_CONTEXT;
    case KIND_STACKS:
        return OWNER_STACKS;
    case KIND_STREAM:
        return site->library ? OWNER_LIBRARY : OWNER_STREAMS;
    case KIND_MODULE:
        return site->library ? OWNER_LIBRARY : OWNER_CODE;
    case KIND_GRAPH:
    case KIND_GRAPH_EXEC:
    case KIND_GRAPH_NODE:
        return site->library ? OWNER_LIBRARY : OWNER_GRAPHS;
    default:
        return OWNER_ROUNDING;
    }
}

static void follow_check(struct ledger *ledger, const struct gpu *gpu, const struct event *event)
{
    bool knows_free = event->free_bytes <= gpu->total_bytes;
    if (!event->size && !knows_free)
        return;
    ledger->checks++;
    ledger->shared = !event->size;
    ledger->process_bytes = ledger->shared ? gpu->total_bytes - event->free_bytes : event->size;
    if (knows_free) {
        ledger->others_bytes = others_at_check(event, gpu->total_bytes, ledger->managed);
        ledger->free_bytes = event->free_bytes;
    }
    int64_t change = (int64_t)ledger->process_bytes;
    FOR_EACH (account, ledger->accounts)
        change -= account->bytes;
    enum owner owner = owner_of_change(event->site);
    book(ledger_account(ledger, owner, 0, owner == OWNER_LIBRARY ? event->site->library : NULL), change,
         event);

    uint64_t unexplained = (uint64_t)llabs(ledger_account(ledger, OWNER_UNEXPLAINED, 0, NULL)->bytes);
    ledger->peak_unexplained_bytes = MAX(ledger->peak_unexplained_bytes, unexplained);
    ledger->peak_process_bytes = MAX(ledger->peak_process_bytes, ledger->process_bytes);
    ledger->peak_others_bytes = MAX(ledger->peak_others_bytes, ledger->others_bytes);
}

// What was measured goes with the last context. Allocations have events of their own.
static void follow_context(struct ledger *ledger, bool born)
{
    ledger->contexts += born ? 1 : -1;
    FOR_EACH (account, ledger->accounts)
        if (!ledger->contexts && account->owner >= OWNER_CONTEXT)
            account->bytes = 0;
}

static void follow_allocation(struct ledger *ledger, const struct event *event)
{
    const struct site *site = event->allocation->site;
    bool born = event->type == EVENT_ALLOCATE;
    int64_t change = born ? (int64_t)event->size : -(int64_t)event->size;
    switch (site->kind) {
    case KIND_PLAIN:
    case KIND_PITCHED:
    case KIND_ARRAY:
    case KIND_PHYSICAL:
        book(ledger_account(ledger, site->pool ? OWNER_POOL : OWNER_LIBRARY, site->pool,
                            site->pool ? NULL : site->library),
             change, event);
        break;
    case KIND_MANAGED:
        ledger->managed += (uint64_t)change;
        break;
    case KIND_PINNED:
    case KIND_REGISTERED:
        ledger->pinned += (uint64_t)change;
        break;
    case KIND_CONTEXT:
        follow_context(ledger, born);
        break;
    default:
        break;
    }
}

void ledger_follow(struct ledger *ledger, const struct catalog *catalog, const struct event *event)
{
    const struct site *site = event->site;
    if (event->allocation) {
        if (event->type != EVENT_FREE)
            follow_allocation(ledger, event);
    } else if (event->type == EVENT_MEASUREMENT) {
        follow_check(ledger, &catalog->gpus[site->gpu], event);
    } else if (event->type == EVENT_OVERHEAD) {
        book(ledger_account(ledger, OWNER_CONTEXT, 0, NULL), -(int64_t)event->size, event);
        book(ledger_account(ledger, OWNER_RECORDER, 0, NULL), (int64_t)event->size, event);
    } else if (event->type == EVENT_RESERVE) {
        struct account *reserve = ledger_account(ledger, OWNER_RESERVE, 0, NULL);
        book(reserve, (int64_t)event->size - reserve->bytes, event);
    } else if (site->pool && event_segment_change(event)) {
        // Segments count only where no driver allocations stand behind them.
        if (!ledger->contexts || pool_framework(&catalog->pools[site->pool])->is_driver)
            book(ledger_account(ledger, OWNER_POOL, site->pool, NULL), event_segment_change(event), event);
    }
}

struct ledger ledger_copy(const struct ledger *ledger)
{
    struct ledger copy = *ledger;
    copy.accounts = NULL;
    FOR_EACH (account, ledger->accounts)
        arrput(copy.accounts, *account);
    return copy;
}

void ledger_free(struct ledger *ledger)
{
    arrfree(ledger->accounts);
}
