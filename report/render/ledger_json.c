#include "lib/containers.h"
#include "report/render/json.h"

static void add_account(cJSON *object, const struct catalog *catalog, const struct moment *moment,
                        const struct account *account)
{
    const struct pool_state *state = moment_pool(moment, account->pool);
    json_text(object, "owner", owner_key(account->owner));
    json_text(object, "name", account->pool ? catalog->pools[account->pool].name : account->library);
    json_change(object, "bytes", account->bytes);
    if (account->owner == OWNER_STACKS)
        json_text(object, "kernel", account->largest.kernel);
    if (!state)
        return;
    json_count(object, "live_bytes", state->level.requested);
    json_count(object, "waiting_bytes", state->waiting);
    json_count(object, "releasable_bytes", state->releasable);
    json_count(object, "stuck_bytes", state->stuck);
    json_count(object, "unmapped_bytes", state->unmapped);
}

void json_ledger(cJSON *object, const struct catalog *catalog, const struct gpu_report *gpu)
{
    const char *name;
    const struct moment *moment = gpu_report_moment(gpu, &name);
    const struct ledger *ledger = &moment->ledger;
    json_gpu(object, catalog, gpu->gpu);
    json_text(object, "at", moment == &gpu->chosen ? "chosen" : name);
    json_count(object, "event", (uint64_t)moment->event);
    json_count(object, "time_us", (uint64_t)moment->time_us);
    json_count(object, "measurements", gpu->ledger.checks);
    json_count_or_null(object, "process_bytes", ledger->checks, ledger->process_bytes);
    json_count_or_null(object, "other_processes_bytes", ledger->checks && !ledger->shared,
                       ledger->others_bytes);
    cJSON_AddBoolToObject(object, "includes_other_processes", ledger->shared);
    json_count(object, "managed_bytes", ledger->managed);
    json_count(object, "pinned_bytes", ledger->pinned);
    cJSON *owners = cJSON_AddArrayToObject(object, "owners");
    FOR_EACH (account, ledger->accounts)
        add_account(json_append_object(owners), catalog, moment, account);
    cJSON *handles = cJSON_AddArrayToObject(object, "handles_by_thread");
    FOR_EACH (count, moment->handles) {
        cJSON *entry = json_append_object(handles);
        json_text(entry, "kind", kind_name(count->kind));
        json_text(entry, "library", count->library);
        json_count(entry, "thread", (uint32_t)count->thread);
        json_count(entry, "count", count->count);
    }
}
