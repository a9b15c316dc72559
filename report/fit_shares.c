#include "report/fit_shares.h"

#include <math.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/lines.h"

enum {
    MOST_SHARES = 6,
    MOST_PARTS = 3,
};

static double bytes_at(const struct model *model, int32_t request, double size)
{
    return model_copies(model, request, size) * model_bytes(model, request, size, OUTLOOK_LIKELY);
}

static struct fit_share *add_to(struct fit_share **shares, const char *name, double bytes, double before)
{
    ptrdiff_t at = 0;
    while (at < arrlen(*shares) && !text_equal((*shares)[at].name, name))
        at++;
    if (at == arrlen(*shares))
        arrput(*shares, ((struct fit_share){heap_copy(name)}));
    (*shares)[at].bytes += (uint64_t)llround(bytes);
    (*shares)[at].growth += (uint64_t)llround(MAX(bytes - before, 0));
    return &(*shares)[at];
}

// "layers.*.mlp" stands for that part of every layer.
static struct line_text module_pattern(const char *path)
{
    struct line_text pattern = {""};
    for (const char *part = path; *part;) {
        size_t length = strcspn(part, ".");
        bool numbered = length && strspn(part, "0123456789") == length && part != path;
        text_append(pattern.text, sizeof pattern.text, "%s%.*s", part == path ? "" : ".",
                    numbered ? 1 : (int)length, numbered ? "*" : part);
        part += length + (part[length] == '.');
    }
    return pattern;
}

static int largest_first(const void *a, const void *b)
{
    const struct fit_share *one = a, *two = b;
    return one->bytes != two->bytes ? COMPARE(two->bytes, one->bytes) : strcmp(one->name, two->name);
}

static void share_free(struct fit_share *share)
{
    free(share->name);
    FOR_EACH (part, share->parts)
        free(part->name);
    arrfree(share->parts);
}

static void keep_largest(struct fit_share *shares, ptrdiff_t count, uint64_t least)
{
    ARRAY_SORT(shares, largest_first);
    while (arrlen(shares) > count || (arrlen(shares) && arrlast(shares).bytes < least)) {
        share_free(&arrlast(shares));
        (void)arrpop(shares);
    }
}

void fit_describe_next(const struct model *model, struct fit_report *report)
{
    const struct catalog *catalog = model->base->workload.catalog;
    bool labelled = catalog_has_labels(catalog);
    int32_t *live = model_peak(model, report->next);
    double total = 0;
    FOR_EACH (index, live) {
        const struct sampled_request *request = &model->base->requests[*index];
        const struct label *label = &catalog->labels[request->label];
        double bytes = bytes_at(model, *index, (double)report->next);
        double before = bytes_at(model, *index, (double)report->range.likely);
        struct line_text line = site_text(catalog, request->site);
        struct fit_share *share = add_to(
            &report->shares, labelled ? role_name((enum tensor_role)label->role) : line.text, bytes, before);
        if (labelled)
            add_to(&share->parts,
                   label->module && *label->module ? module_pattern(label->module).text : line.text, bytes,
                   before);
        total += bytes;
    }
    arrfree(live);
    keep_largest(report->shares, MOST_SHARES, (uint64_t)(total / 100));
    FOR_EACH (share, report->shares)
        keep_largest(share->parts, MOST_PARTS, (uint64_t)(total / 100));
}

// A parabola through the same requests at this size, at half of it and at a quarter.
void fit_describe_law(const struct model *model, uint64_t size, struct fit_report *report)
{
    int32_t *live = model_peak(model, size);
    double x = (double)size, whole = 0, half = 0, quarter = 0, doubtful = 0;
    FOR_EACH (index, live) {
        whole += bytes_at(model, *index, x);
        half += bytes_at(model, *index, x / 2);
        quarter += bytes_at(model, *index, x / 4);
        doubtful += model->requests[*index].bytes.basis == LAW_EXACT ? 0 : bytes_at(model, *index, x);
    }
    arrfree(live);
    double upper = (whole - half) / (x / 2), lower = (half - quarter) / (x / 4),
           bend = (upper - lower) / (x * 3 / 4);
    report->law[2] = bend * x * x > whole / 100 ? bend : 0;
    report->law[1] = upper - report->law[2] * x * 3 / 2;
    report->law[0] = whole - (report->law[1] + report->law[2] * x) * x;
    report->peak_bytes = (uint64_t)llround(whole);
    report->doubtful_bytes = (uint64_t)llround(doubtful);
}

void fit_shares_free(struct fit_share *shares)
{
    FOR_EACH (share, shares)
        share_free(share);
    arrfree(shares);
}
