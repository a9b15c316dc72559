#include "report/job/amounts.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/model/lines.h"

static const char *line_of(const struct catalog *catalog, const struct site *site, struct catalog *texts)
{
    return catalog_text(texts, line_text(catalog, site->line, site->backward).text);
}

static void take_line(struct rank *rank, const struct catalog *catalog, const struct tally *tally,
                      struct catalog *texts)
{
    struct amount amount = {line_of(catalog, tally->site, texts),
                            catalog_text(texts, catalog->frames[tally->site->line].function), tally->at_peak,
                            tally->peak.bytes, tally->allocations};
    arrput(rank->amounts[ASPECT_LINE], amount);
}

static void take_frame(struct rank *rank, const struct catalog *catalog, const struct tally *tally,
                       struct catalog *texts)
{
    const struct site *site = tally->site;
    row_id explaining = frame_explaining(catalog, site), frame = explaining ? explaining : site->line;
    struct amount amount = {catalog_text(texts, line_text(catalog, frame, site->backward).text),
                            catalog_text(texts, catalog->frames[frame].function),
                            tally->at_peak,
                            tally->peak.bytes,
                            tally->allocations,
                            .line = explaining ? line_of(catalog, site, texts) : NULL};
    arrput(rank->amounts[ASPECT_FRAME], amount);
}

// Whichever request finds a pool full makes it grow, so its segments are put down to its largest line.
static const struct site *site_behind(const struct report *report, const struct site *site)
{
    if (!site->pool || kind_is_handle(site->kind) || site_requests(report->catalog, site))
        return site;
    const struct tally *largest = NULL;
    FOR_EACH (line, report->usage.lines)
        if (line->site->pool == site->pool && (!largest || line->peak.bytes > largest->peak.bytes))
            largest = line;
    return largest ? largest->site : site;
}

static void take_kind(struct rank *rank, const struct report *report, const struct tally *tally,
                      struct catalog *texts)
{
    const struct site *site = tally->site, *behind = site_behind(report, site);
    bool handle = kind_is_handle(site->kind);
    uint64_t peak = handle ? tally->peak.count : tally->peak.bytes;
    struct amount amount = {
        catalog_text(texts,
                     site->kind == KIND_HANDLE && site->library ? site->library : kind_name(site->kind)),
        behind->line ? line_of(report->catalog, behind, texts) : NULL, peak, peak, tally->allocations};
    arrput(rank->amounts[handle ? ASPECT_HANDLE : ASPECT_KIND], amount);
}

static void take_owner(struct rank *rank, const struct catalog *catalog, const struct gpu_report *gpu,
                       const struct account *account, struct catalog *texts)
{
    const char *title = account_title(account, catalog);
    struct amount amount = {
        .name = catalog_text(texts, title ? title : "other libraries"),
        .detail = account->owner == OWNER_STACKS ? catalog_text(texts, account->largest.kernel) : NULL,
        .peak = (uint64_t)account->peak_bytes,
        .pooled = catalog_pool_counts(catalog, account->pool)};
    FOR_EACH (then, gpu->peak.ledger.accounts)
        if (then->owner == account->owner && then->pool == account->pool && then->library == account->library)
            amount.at_peak = (uint64_t)MAX(then->bytes, 0);
    arrput(rank->amounts[ASPECT_OWNER], amount);
}

// `nameless` stands for what has no such name. Where nothing has one, there is no list.
static void take_parts(struct amount **amounts, const struct contents *contents, enum contents_split by,
                       const char *nameless, struct catalog *texts)
{
    struct contents_part *parts = contents_split(contents, by, ROLE_COUNT);
    FOR_EACH (part, parts)
        if (part->name || arrlen(parts) > 1)
            arrput(*amounts, ((struct amount){catalog_text(texts, part->name ? part->name : nameless),
                                              .at_peak = part->bytes, .peak = part->bytes,
                                              .inferred = contents->inferred}));
    arrfree(parts);
}

void amounts_take(struct rank *rank, const struct report *report, const struct gpu_report *gpu,
                  struct catalog *texts)
{
    FOR_EACH (tally, report->usage.lines)
        if (tally->site->gpu == gpu->gpu && tally->peak.bytes)
            take_line(rank, report->catalog, tally, texts);
    FOR_EACH (tally, report->usage.frames)
        if (tally->site->gpu == gpu->gpu && tally->peak.bytes)
            take_frame(rank, report->catalog, tally, texts);
    FOR_EACH (tally, report->usage.kinds)
        if (tally->site->gpu == gpu->gpu && tally->allocations)
            take_kind(rank, report, tally, texts);
    FOR_EACH (account, gpu->ledger.accounts)
        if (account->peak_bytes > 0)
            take_owner(rank, report->catalog, gpu, account, texts);
    if (gpu->at_peak.labelled || gpu->at_peak.inferred)
        take_parts(&rank->amounts[ASPECT_ROLE], &gpu->at_peak, SPLIT_ROLE, NULL, texts);
    take_parts(&rank->amounts[ASPECT_MODULE], &gpu->at_peak, SPLIT_MODULE, NO_MODULE, texts);
    take_parts(&rank->amounts[ASPECT_OPERATOR], &gpu->at_peak, SPLIT_OPERATOR, NO_OPERATOR, texts);
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++)
        amounts_rank(&rank->amounts[aspect]);
}

static int largest_first(const void *a, const void *b)
{
    const struct amount *one = a, *two = b;
    int order = COMPARE(two->at_peak + two->peak, one->at_peak + one->peak);
    return order ? order : strcmp(one->name, two->name);
}

void amounts_rank(struct amount **amounts)
{
    ARRAY_SORT(*amounts, largest_first);
    if (arrlen(*amounts) > MOST_AMOUNTS)
        arrsetlen(*amounts, MOST_AMOUNTS);
}
