#include "replay/fit/identity.h"

#include <string.h>

#include "lib/containers.h"
#include "lib/hash.h"
#include "lib/text.h"

struct tally {
    uint64_t key;
    int32_t value;
};

static uint64_t mix(uint64_t hash, uint64_t value)
{
    uint64_t both[] = {hash, value};
    return hash_bytes(both, sizeof both, 0);
}

static uint64_t mix_text(uint64_t hash, const char *text)
{
    return mix(hash, text ? hash_bytes(text, strlen(text), 0) : 0);
}

static uint64_t file_of(const struct frame *frame)
{
    return mix_text(0, frame->file ? path_name(frame->file) : NULL);
}

// For each file, how many of the runs that ended well have it.
static struct tally *count_files(const struct sample *samples, int32_t *runs)
{
    struct tally *files = NULL;
    FOR_EACH (sample, samples) {
        FOR_EACH (frame, sample->failed ? NULL : sample->workload.catalog->frames) {
            uint64_t file = file_of(frame);
            if (hmget(files, file) == *runs)
                hmput(files, file, *runs + 1);
        }
        *runs += !sample->failed;
    }
    return files;
}

// A script may be copied or moved between runs, so the names of files do not count. A compiler writes a new
// file for each size, so there the lines do not count either.
static uint64_t *hash_stacks(const struct catalog *catalog, struct tally **files, int32_t runs)
{
    uint64_t *hashes = heap_zeroed(arrlenu(catalog->stacks), sizeof *hashes);
    for (row_id id = 1; id < arrlen(catalog->stacks); id++) {
        const struct stack *stack = &catalog->stacks[id];
        const struct frame *frame = &catalog->frames[stack->frame];
        bool generated = stack->caller && hmget(*files, file_of(frame)) < runs;
        hashes[id] =
            mix(mix_text(hashes[stack->caller], frame->function), generated     ? 0
                                                                  : frame->line ? (uint64_t)frame->line
                                                                                : frame->offset);
    }
    return hashes;
}

static uint64_t tag_of(const struct label *label)
{
    return mix_text(mix_text(mix((uint64_t)label->role, 0), label->module), label->operation);
}

static void identify(struct sample *sample, const uint64_t *stacks)
{
    struct tally *bursts = NULL;
    int32_t *starts = NULL; // how many bursts began up to each request
    FOR_EACH (request, sample->requests) {
        const struct site *site = request->site;
        bool python = site->stack || site->forward_stack;
        request->stack = mix(stacks[python ? site->stack : site->native_stack], stacks[site->forward_stack]);
        request->tag = request->label ? tag_of(&sample->workload.catalog->labels[request->label]) : 0;
        bool first = request == sample->requests || request[-1].stack != request->stack;
        int32_t started = (arrlen(starts) ? arrlast(starts) : 0) + first;
        request->burst = hmget(bursts, request->stack) + first;
        hmput(bursts, request->stack, request->burst);
        arrput(starts, started);
    }
    for (ptrdiff_t i = 0; i < arrlen(starts); i++) {
        int32_t lived = sample->requests[i].requests_lived;
        sample->requests[i].bursts_lived = lived == NEVER ? NEVER : starts[i + lived] - starts[i];
    }
    hmfree(bursts);
    arrfree(starts);
}

void samples_identify(struct sample *samples)
{
    int32_t runs = 0;
    struct tally *files = count_files(samples, &runs);
    FOR_EACH (sample, samples) {
        uint64_t *stacks = hash_stacks(sample->workload.catalog, &files, runs);
        identify(sample, stacks);
        free(stacks);
    }
    hmfree(files);
}
