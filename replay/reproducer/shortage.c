// A program that runs out of GPU memory. All that the failure needs is the call and how much was free, so the
// history shrinks to the largest allocations that were live, and ballast that suits the GPU at hand.
#include <cuda.h>
#include <inttypes.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "replay/reproducer/parts.h"
#include "trace/model/lines.h"
#include "trace/model/pytorch_rules.h"

#define PAGE (2 * MIB)

enum {
    MOST_GROUPS = 8
};

// Live allocations of one size and kind.
struct group {
    struct group_key {
        uint64_t size, kind;
    } key;
    uint64_t count;
};

// The GPU just before the failure.
struct scene {
    const struct catalog *catalog;
    const struct event *cause;
    struct group *groups;
    struct level pool;
    uint64_t limit;
    bool had_handle;                     // the call that failed had succeeded before
    uint64_t held, held_before_the_call; // by the process
};

static const struct {
    const char *name, *code;
} driver_calls[] = {
    [KIND_PLAIN] = {"cuMemAlloc", "cuMemAlloc(&pointer, size)"},
    [KIND_ASYNC] = {"cuMemAllocAsync", "cuMemAllocAsync(&pointer, size, NULL)"},
    [KIND_PHYSICAL] = {"cuMemCreate", "cuMemCreate(&memory, size, &properties, 0)"},
};

// Arrays and the like have shapes that a trace does not keep, so plain memory stands for them.
static enum kind repeatable_kind(enum kind kind)
{
    return kind == KIND_ASYNC || kind == KIND_PHYSICAL ? kind : KIND_PLAIN;
}

static void count(struct scene *scene, enum kind kind, uint64_t size, bool born)
{
    struct group group = {.key = {size, repeatable_kind(kind)}};
    uint64_t before = hmgets(scene->groups, group.key).count;
    group.count = born ? before + 1 : sub_saturating(before, 1);
    if (group.count)
        hmputs(scene->groups, group);
    else
        (void)hmdel(scene->groups, group.key);
}

static void follow_memory(struct scene *scene, const struct event *event)
{
    enum kind kind = event_allocation_site(event)->kind;
    // An import has no driver layer, but its segments were the driver's allocations.
    bool imported = !text_equal(scene->catalog->run.source, SOURCE_RECORDING);
    if (imported && (event->type == EVENT_SEGMENT_ALLOCATE || event->type == EVENT_SEGMENT_FREE))
        count(scene, KIND_PLAIN, event->size, event->type == EVENT_SEGMENT_ALLOCATE);
    else if (event->allocation && event->type != EVENT_FREE && kind_fills_pools(kind) && kind != KIND_MANAGED)
        count(scene, kind, event->size, event->type == EVENT_ALLOCATE);
}

static bool follow(void *context, const struct event *event)
{
    struct scene *scene = context;
    const struct site *site = event_allocation_site(event), *failed = scene->cause->site;
    if (event->number >= scene->cause->number)
        return false;
    follow_memory(scene, event);
    if (site->pool == failed->pool)
        level_apply(&scene->pool, scene->catalog, event);
    if (site->pool == failed->pool && event->type == EVENT_LIMIT)
        scene->limit = event->size;
    bool in_call = site->entry == failed->entry, returned = in_call && site->kind == KIND_HANDLE;
    scene->had_handle |= returned;
    if (event->type == EVENT_MEASUREMENT)
        scene->held = event->size;
    if (returned || (event->type == EVENT_MEASUREMENT && (!in_call || site->kind == KIND_CONTEXT)))
        scene->held_before_the_call = scene->held;
    return true;
}

// The call that the program ends with.
struct ending {
    const struct library *library; // that made it, if any
    const struct creator *creator; // where the library's own entry point can be called
    enum kind kind;                // else that of the driver call
    uint64_t size, free_bytes;
    bool by_limit; // the pool refused while the GPU had room
};

static struct ending ending_of(const struct scene *scene, const struct shortage *shortage)
{
    const struct event *cause = &shortage->cause;
    const struct site *site = cause->site, *beneath = shortage->beneath.site;
    const struct pool *pool = &scene->catalog->pools[site->pool];
    struct ending ending = {.library = library_named(site->library),
                            .kind = repeatable_kind(site->kind),
                            .size = cause->size,
                            .free_bytes = cause->free_bytes};
    if (site->kind == KIND_REQUEST && beneath && beneath->pool == site->pool) {
        ending.kind = repeatable_kind(beneath->kind);
        ending.size = MAX(ending.size, shortage->beneath.size);
    } else if (site->kind == KIND_REQUEST && text_equal(pool->strategy, "expandable")) {
        ending.kind = KIND_PHYSICAL;
    } else if (site->kind == KIND_REQUEST && text_equal(pool->strategy, "caching")) {
        ending.size = pytorch_segment_size(cause->size, PYTORCH_LARGE_SEGMENT);
    }
    if (ending.kind == KIND_PHYSICAL)
        ending.size = round_up(ending.size, PAGE);
    ending.by_limit = site->kind == KIND_REQUEST && !beneath && ending.free_bytes > ending.size &&
                      ending.free_bytes != UNKNOWN_BYTES;
    if (scene->limit && site->kind == KIND_REQUEST)
        ending.free_bytes = MIN(ending.free_bytes, sub_saturating(scene->limit, scene->pool.reserved));
    else if (ending.by_limit)
        ending.free_bytes = sub_saturating(scene->pool.reserved, scene->pool.requested);
    else if (ending.size && ending.free_bytes == UNKNOWN_BYTES)
        ending.free_bytes = ending.size / 2;
    // The driver cannot hand out quite all that it calls free, and another driver might.
    if (ending.size)
        ending.free_bytes = MIN(ending.free_bytes, round_down(ending.size - 1, PAGE));

    const struct creator *creator = ending.library ? library_creator(ending.library, site->entry) : NULL;
    if (creator && creator->simple && site->kind != KIND_REQUEST && ending.free_bytes != UNKNOWN_BYTES) {
        ending.creator = creator;
        // The call starts afresh, so it gets back what it had taken before it failed.
        if (scene->held_before_the_call)
            ending.free_bytes += sub_saturating(scene->held, scene->held_before_the_call);
    }
    return ending;
}

static int largest_first(const void *a, const void *b)
{
    const struct group *one = a, *two = b;
    int order = COMPARE(two->key.size * two->count, one->key.size * one->count);
    return order ? order : COMPARE(two->key.size + two->key.kind, one->key.size + one->key.kind);
}

// A growing array of the groups that are worth a line.
static struct group *notable_groups(const struct scene *scene, const struct ending *ending)
{
    uint64_t total = scene->catalog->gpus[scene->cause->site->gpu].total_bytes, live = 0;
    struct group *notable = NULL;
    // What no GPU of this size could have served needs no history.
    if (total && ending->size > total)
        return NULL;
    for (ptrdiff_t i = 0; i < hmlen(scene->groups); i++)
        live += scene->groups[i].key.size * scene->groups[i].count;
    for (ptrdiff_t i = 0; i < hmlen(scene->groups); i++)
        if (scene->groups[i].key.size * scene->groups[i].count > live / 100)
            arrput(notable, scene->groups[i]);
    ARRAY_SORT(notable, largest_first);
    if (arrlen(notable) > MOST_GROUPS)
        arrsetlen(notable, MOST_GROUPS);
    return notable;
}

static void print_story(FILE *out, const struct scene *scene, const struct ending *ending)
{
    const struct site *site = scene->cause->site;
    uint64_t total = scene->catalog->gpus[site->gpu].total_bytes;
    if (ending->creator)
        fprintf(out, "// %s fails when the GPU has %s free", ending->creator->symbol,
                size_text(ending->free_bytes).text);
    else
        fprintf(out, "// %s of %s fails with %s free", driver_calls[ending->kind].name,
                size_text(ending->size).text, size_text(ending->free_bytes).text);
    fprintf(out, "%s%s.\n", total ? ", recorded on a GPU of " : "", total ? size_text(total).text : "");
    if (site->kind == KIND_REQUEST)
        fprintf(out, "// A memory pool needed that for a request of %s, while %s of it was in use.\n",
                size_text(scene->cause->size).text, size_text(scene->pool.requested).text);
    if (site->kind == KIND_REQUEST && scene->pool.reserved > scene->pool.requested)
        fprintf(out, "// It held %s more, which was idle but could not serve the request.\n",
                size_text(scene->pool.reserved - scene->pool.requested).text);
    if (scene->cause->free_bytes == UNKNOWN_BYTES)
        fputs("// The trace does not say how much was free, so that figure is made up.\n", out);
    if (ending->by_limit)
        fputs("// The pool refused by a limit of its own. Here the GPU is filled to stand for that limit.\n",
              out);
    if (ending->library && !ending->creator)
        fprintf(out, "// %s made that call. A trace does not hold its own arguments, so it is left out.\n",
                ending->library->name);
    if (kind_fills_pools(site->kind) && site->kind != ending->kind)
        fprintf(out, "// Plain memory stands for the %s memory that was asked for.\n", kind_name(site->kind));
    fputs("// This fills GPU 0, whatever its size, so run it where nothing else is running.\n", out);
}

static void print_helpers(FILE *out, const struct group *groups)
{
    fputs("static size_t free_bytes(void)\n"
          "{\n"
          "    size_t available, total;\n"
          "    CHECK(cuMemGetInfo(&available, &total));\n"
          "    return available;\n"
          "}\n"
          "\n",
          out);
    if (groups)
        fputs(
            "// Repeats an allocation for as long as this GPU has room for it.\n"
            "#define HOLD(count, bytes, call) \\\n"
            "    for (size_t i = 0, size = bytes; i < count && free_bytes() > size + LEFT + 64 * MIB; i++) \\\n"
            "        CHECK(call)\n"
            "\n",
            out);
}

static void print_library(FILE *out, const struct scene *scene, const struct ending *ending)
{
    fputs("    void *library = NULL, *handle;\n", out);
    for (const char *const *soname = ending->library->sonames; *soname; soname++)
        fprintf(out, "    library = library ? library : dlopen(\"%s\", RTLD_NOW);\n", *soname);
    fprintf(out,
            "    int (*create)(void **) = library ? (int (*)(void **))dlsym(library, \"%s\") : NULL;\n"
            "    check(!create, \"looking for %s on LD_LIBRARY_PATH\");\n",
            ending->creator->symbol, ending->library->name);
    if (scene->had_handle)
        fputs("    CHECK(create(&handle)); // an earlier one succeeded\n", out);
    fputc('\n', out);
}

static void print_filling(FILE *out, const struct group *groups, const struct ending *ending)
{
    bool physical = !ending->creator && ending->kind == KIND_PHYSICAL;
    FOR_EACH (group, groups)
        physical |= group->key.kind == KIND_PHYSICAL;
    fputs("    CUdeviceptr pointer;\n", out);
    if (physical)
        fputs("    CUmemGenericAllocationHandle memory;\n"
              "    CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,\n"
              "                                      .location.type = CU_MEM_LOCATION_TYPE_DEVICE};\n",
              out);
    if (groups)
        fputs("    // The largest allocations that were live.\n", out);
    FOR_EACH (group, groups)
        fprintf(out, "    HOLD(%" PRIu64 ", %" PRIu64 ", %s); // %s\n", group->count, group->key.size,
                driver_calls[group->key.kind].code, size_text(group->key.size).text);
    fputs(
        "    // All else that was on the GPU, in whole pages. The driver may keep back the last few.\n"
        "    for (size_t size = (size_t)1 << 40; size >= 2 * MIB; size /= 2)\n"
        "        while (free_bytes() > LEFT + size - 2 * MIB && cuMemAlloc(&pointer, size) == CUDA_SUCCESS)\n"
        "            continue;\n"
        "\n",
        out);
}

static void print_ending(FILE *out, const struct shortage *shortage, const struct ending *ending)
{
    if (ending->creator) {
        int status = shortage->report.status;
        fputs("    int status = create(&handle);\n", out);
        program_finish(out, ending->creator->symbol, status, library_status_name(ending->library, status));
        return;
    }
    const char *code = driver_calls[ending->kind].code;
    fprintf(out, "    size_t size = %" PRIu64 ";\n    int status = %s;\n", ending->size, code);
    if (ending->size <= 4 * PAGE || ending->kind == KIND_ASYNC)
        fprintf(out, "    while (!status) // from what the driver had in hand\n        status = %s;\n", code);
    program_finish(out, driver_calls[ending->kind].name, CUDA_ERROR_OUT_OF_MEMORY,
                   "CUDA_ERROR_OUT_OF_MEMORY");
}

static bool print_program(FILE *out, const struct scene *scene, const struct shortage *shortage,
                          struct error *error)
{
    const struct site *site = scene->cause->site;
    struct ending ending = ending_of(scene, shortage);
    if (site->kind == KIND_MANAGED)
        return FAIL(error, "managed memory ran out, and that depends on the host as much as on the GPU");
    if (!ending.creator && !ending.size)
        return FAIL(error,
                    "%s ran out of memory, but a trace holds neither its arguments nor how much it needed",
                    site_action(site));
    struct group *groups = notable_groups(scene, &ending);
    print_story(out, scene, &ending);
    program_preamble(out, scene->catalog, site->process);
    fprintf(out, "#define LEFT ((size_t)%" PRIu64 ") // free at the call\n\n", ending.free_bytes);
    print_helpers(out, groups);
    program_start(out);
    if (ending.creator)
        print_library(out, scene, &ending);
    print_filling(out, groups, &ending);
    print_ending(out, shortage, &ending);
    arrfree(groups);
    return true;
}

bool shortage_write(struct trace *trace, const struct shortage *shortage, FILE *out, struct error *error)
{
    struct scene scene = {.catalog = trace_catalog(trace), .cause = &shortage->cause};
    bool ok = trace_scan(trace, shortage->cause.site->gpu, follow, &scene, error) &&
              print_program(out, &scene, shortage, error);
    hmfree(scene.groups);
    return ok;
}
