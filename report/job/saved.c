#include "report/job/saved.h"

#include <cjson/cJSON.h>
#include <stdio.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "report/job/amounts.h"
#include "report/job/tests.h"

#define LARGEST_REPORT (32 * MIB)

enum {
    MOST_RANKS = 1 << 14,
    MOST_FACTS = 1 << 12,
};

struct reading {
    struct job *job;
    const char *flaw; // the first key whose value makes no sense
};

bool saved_report_recognises(const uint8_t *bytes, size_t size)
{
    char start[64] = "";
    memcpy(start, bytes, MIN(size, sizeof start - 1));
    return start[strspn(start, " \t\r\n\xef\xbb\xbf")] == '{';
}

static bool read_whole(struct input *input, char **text, struct error *error)
{
    for (;;) {
        const uint8_t *bytes;
        size_t size;
        if (!input_peek(input, &bytes, &size, error))
            return false;
        if (!size)
            return true;
        if (arrlenu(*text) + size > LARGEST_REPORT)
            return FAIL(error, "a saved report has at most %s", size_text(LARGEST_REPORT).text);
        if (!input_read(input, arraddnptr(*text, size), size, error))
            return false;
    }
}

static const cJSON *item(const cJSON *object, const char *key)
{
    return key ? cJSON_GetObjectItemCaseSensitive(object, key) : NULL;
}

static void require(struct reading *reading, bool holds, const char *key)
{
    if (!holds && !reading->flaw)
        reading->flaw = key;
}

// `otherwise` stands for a key that is absent or null.
static int64_t number(struct reading *reading, const cJSON *object, const char *key, int64_t otherwise)
{
    const cJSON *value = item(object, key);
    bool valid = value && cJSON_IsNumber(value) && value->valuedouble >= 0 &&
                 value->valuedouble <= (double)SIZE_LARGEST;
    require(reading, valid || !value || cJSON_IsNull(value), key);
    return valid ? (int64_t)value->valuedouble : otherwise;
}

static const char *text(struct reading *reading, const cJSON *object, const char *key)
{
    return catalog_text(&reading->job->catalog, cJSON_GetStringValue(item(object, key)));
}

static struct amount *read_amounts(struct reading *reading, const cJSON *rank, const struct aspect_keys *keys)
{
    struct amount *amounts = NULL;
    const cJSON *entry;
    cJSON_ArrayForEach(entry, item(rank, keys->list))
    {
        struct amount amount = {.name = text(reading, entry, "name"),
                                .detail = text(reading, entry, keys->detail),
                                .peak = (uint64_t)number(reading, entry, keys->peak, 0),
                                .count = (uint64_t)number(reading, entry, keys->count, 0),
                                .pooled = cJSON_IsTrue(item(entry, keys->pooled)),
                                .line = text(reading, entry, keys->line),
                                .inferred = cJSON_IsTrue(item(entry, keys->inferred))};
        amount.at_peak = (uint64_t)number(reading, entry, keys->at_peak, (int64_t)amount.peak);
        require(reading, amount.name, keys->list);
        if (amount.name)
            arrput(amounts, amount);
    }
    amounts_rank(&amounts);
    return amounts;
}

static void read_rank(struct reading *reading, const cJSON *entry, const cJSON *peaks)
{
    struct job *job = reading->job;
    struct process process = {.rank = (int)MIN(number(reading, entry, "rank", -1), INT32_MAX)};
    struct gpu gpu = {.process = (row_id)arrlen(job->catalog.processes),
                      .ordinal = (int)number(reading, entry, "gpu", 0)};
    const char *name = text(reading, entry, "name");
    struct rank rank = {.name = name ? name : "a rank", .gpu = (row_id)arrlen(job->catalog.gpus)};
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        rank.peaks[metric] = (uint64_t)number(reading, peaks, metric_key(metric), 0);
    int64_t twin = number(reading, entry, "same_as", -1);
    require(reading, twin < arrlen(job->ranks), "same_as");
    for (enum aspect aspect = 0; aspect < ASPECT_COUNT; aspect++) {
        rank.amounts[aspect] = read_amounts(reading, entry, &aspect_keys[aspect]);
        if (twin >= 0 && twin < arrlen(job->ranks) && !rank.amounts[aspect])
            FOR_EACH (amount, job->ranks[twin].amounts[aspect])
                arrput(rank.amounts[aspect], *amount);
    }
    arrput(job->catalog.processes, process);
    arrput(job->catalog.gpus, gpu);
    arrput(job->ranks, rank);
}

static void read_ranks(struct reading *reading, const cJSON *document)
{
    const cJSON *ranks = item(document, "ranks"), *entry;
    int count = cJSON_GetArraySize(ranks);
    require(reading, (!ranks || cJSON_IsArray(ranks)) && count <= MOST_RANKS, "ranks");
    if (reading->flaw)
        return;
    // With one rank the figures at the top count, so that a baseline can be written or raised by hand.
    if (!ranks)
        read_rank(reading, document, document);
    cJSON_ArrayForEach(entry, ranks) read_rank(reading, entry, count == 1 ? document : entry);
}

static void read_facts(struct reading *reading, const cJSON *document)
{
    const cJSON *kind, *fact;
    cJSON_ArrayForEach(kind, item(document, "facts"))
        cJSON_ArrayForEach(fact, kind) if (kind->string && fact->string)
            job_add_fact(reading->job, kind->string, fact->string, cJSON_GetStringValue(fact));
    require(reading, arrlen(reading->job->catalog.facts) <= MOST_FACTS, "facts");
}

static void read_notes(struct reading *reading, const cJSON *document)
{
    const cJSON *notes = item(document, "notes"), *note;
    require(reading, cJSON_GetArraySize(notes) <= MOST_RANKS, "notes");
    cJSON_ArrayForEach(note, notes) if (!reading->flaw && cJSON_IsString(note))
        job_add_note(reading->job, false, note->valuestring);
}

static void read_findings(struct reading *reading, const cJSON *document)
{
    const cJSON *entry;
    cJSON_ArrayForEach(entry, item(document, "findings"))
    {
        struct finding finding = {.kind = finding_kind_named(text(reading, entry, "kind"))};
        while (finding.severity < SEVERITY_NOTE &&
               !text_equal(severity_name(finding.severity), text(reading, entry, "severity")))
            finding.severity++;
        if (finding.kind && finding.severity != SEVERITY_NOTE &&
            (finding.summary = heap_copy(text(reading, entry, "summary"))))
            arrput(reading->job->findings, finding);
    }
}

static void read_tests(struct reading *reading, const cJSON *document)
{
    const cJSON *entry;
    cJSON_ArrayForEach(entry, item(document, "tests"))
    {
        struct test_use test = {.name = text(reading, entry, "name"),
                                .peak = (uint64_t)number(reading, entry, "peak_bytes", 0),
                                .kept = (uint64_t)number(reading, entry, "kept_bytes", 0)};
        require(reading, test.name, "tests");
        if (test.name)
            arrput(reading->job->tests, test);
    }
    tests_finish(reading->job);
}

static bool read_document(const char *path, const cJSON *document, struct job *job, struct error *error)
{
    struct reading reading = {job};
    if (number(&reading, document, "report_version", 0) > REPORT_VERSION)
        return FAIL(error, "%s was saved by a newer gpumem: upgrade gpumem", path);
    if (!cJSON_IsBool(item(document, "complete")))
        return FAIL(error, "%s is not a saved report: `gpumem report --format=json` writes one", path);
    struct job_trace trace = {
        .path = catalog_text(&job->catalog, path),
        .run = {.source = text(&reading, document, "source"),
                .finished = !cJSON_IsFalse(item(document, "finished")),
                .exit_status = (int)MIN(number(&reading, document, "exit_status", -1), INT32_MAX)},
        .complete = cJSON_IsTrue(item(document, "complete"))};
    arrput(job->traces, trace);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        job->lacks[metric] = number(&reading, document, metric_key(metric), -1) < 0;
    read_ranks(&reading, document);
    read_facts(&reading, document);
    read_notes(&reading, document);
    read_findings(&reading, document);
    read_tests(&reading, document);
    return !reading.flaw ||
           FAIL(error, "%s is damaged: its '%s' has an impossible value", path, reading.flaw);
}

bool saved_report_read(struct input *input, const char *path, struct job *job, struct error *error)
{
    char *whole = NULL;
    bool ok = read_whole(input, &whole, error) || FAIL_WITHIN(error, "%s", path);
    arrput(whole, '\0');
    const char *end = whole;
    cJSON *document = ok ? cJSON_ParseWithOpts(whole, &end, true) : NULL;
    int line = 1;
    for (const char *at = whole; !document && at < end; at++)
        line += *at == '\n';
    ok = ok && (document || FAIL(error, "%s is not JSON, or is cut short: see its line %d", path, line)) &&
         read_document(path, document, job, error);
    cJSON_Delete(document);
    arrfree(whole);
    return ok;
}
