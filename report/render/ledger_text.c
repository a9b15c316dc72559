#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/render/text.h"

static void print_line(FILE *out, const char *title, int64_t bytes, const char *remark)
{
    fprintf(out, "  %-30s %s%9s%s%s\n", title, bytes < 0 ? "-" : " ", size_text((uint64_t)llabs(bytes)).text,
            *remark ? "  " : "", remark);
}

// "2 handles on 2 threads"
static void count_handles(const struct moment *moment, const struct account *account, char *remark,
                          size_t size)
{
    enum kind kind = account->owner == OWNER_LIBRARY   ? KIND_HANDLE
                     : account->owner == OWNER_STREAMS ? KIND_STREAM
                     : account->owner == OWNER_GRAPHS  ? KIND_GRAPH_EXEC
                                                       : KIND_NONE;
    uint64_t handles = 0, threads = 0;
    FOR_EACH (count, moment->handles) {
        if (count->kind == kind && count->library == account->library) {
            handles += count->count;
            threads++;
        }
    }
    if (handles)
        text_append(remark, size, "%s handle%s", count_text(handles).text, handles == 1 ? "" : "s");
    if (threads > 1)
        text_append(remark, size, " on %s threads", count_text(threads).text);
}

static void print_account(FILE *out, const struct catalog *catalog, const struct moment *moment,
                          const struct account *account)
{
    char remark[400] = "";
    const struct pool_state *state = moment_pool(moment, account->pool);
    const struct pool *pool = &catalog->pools[account->pool];
    if (state && pool_is_sized_once(pool))
        text_append(remark, sizeof remark, "%s%s in use", pool->opaque ? "opaque, " : "",
                    size_text(state->level.requested).text);
    else if (state && state->waiting)
        text_append(remark, sizeof remark, "%s live, %s waiting for a stream, %s releasable, %s stuck",
                    size_text(state->level.requested - state->waiting).text, size_text(state->waiting).text,
                    size_text(state->releasable).text, size_text(state->stuck).text);
    else if (state && state->level.reserved > state->level.requested)
        text_append(remark, sizeof remark, "%s live, %s releasable, %s stuck",
                    size_text(state->level.requested).text, size_text(state->releasable).text,
                    size_text(state->stuck).text);
    else if (account->owner == OWNER_STACKS && account->largest.kernel)
        text_append(remark, sizeof remark, "kernel %s", account->largest.kernel);
    else
        count_handles(moment, account, remark, sizeof remark);
    print_line(out, account_title(account, catalog), account->bytes, remark);
}

static void print_beside(FILE *out, const char *title, uint64_t bytes)
{
    if (bytes >= MIB)
        print_line(out, title, (int64_t)bytes, "not in the total");
}

void text_ledger(FILE *out, const struct catalog *catalog, const struct gpu_report *gpu)
{
    const char *name;
    const struct moment *moment = gpu_report_moment(gpu, &name);
    const struct ledger *ledger = &moment->ledger;
    if (!ledger->checks)
        return;
    int64_t total = 0;
    FOR_EACH (account, ledger->accounts)
        total += account->bytes;
    char title[64] = "";
    text_append(title, sizeof title, "GPU %d at the %s", catalog->gpus[gpu->gpu].ordinal, name);
    fprintf(out, "\n%-33s %9s  of %s, after %.2f s\n", title, size_text((uint64_t)MAX(total, 0)).text,
            size_text(catalog->gpus[gpu->gpu].total_bytes).text, (double)moment->time_us / 1e6);
    FOR_EACH (account, ledger->accounts)
        if (llabs(account->bytes) >= (int64_t)(MIB / 2) || account->owner == OWNER_UNEXPLAINED ||
            account->owner == OWNER_RECORDER)
            print_account(out, catalog, moment, account);
    FOR_EACH (state, moment->pools)
        print_beside(out, "counted by a pool, but unmapped", state->unmapped);
    print_beside(out, "other processes", ledger->others_bytes);
    print_beside(out, "managed memory", ledger->managed);
    print_beside(out, "pinned host memory", ledger->pinned);
    if (ledger->shared)
        fputs(
            "  NVML cannot tell processes apart here, so these figures include any other process on the GPU.\n",
            out);
}
