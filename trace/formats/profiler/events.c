#include <cjson/cJSON.h>
#include <math.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/formats/profiler/json_stream.h"
#include "trace/formats/profiler/profiler.h"

enum {
    DEVICE_TYPE_CUDA = 1,
    MOST_ROWS = 1 << 28,
};
#define LARGEST_TOTAL (UINT64_C(1) << 44)
#define LATEST_US 4e15
#define STEP "ProfilerStep#"

static const cJSON *item(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

// `otherwise` where it is missing, or beyond the bounds.
static double number(const cJSON *value, double lowest, double highest, double otherwise)
{
    return cJSON_IsNumber(value) && value->valuedouble >= lowest && value->valuedouble <= highest
               ? value->valuedouble
               : otherwise;
}

static int64_t nanoseconds(const cJSON *microseconds)
{
    double us = number(microseconds, 0, LATEST_US, -1), whole = floor(us);
    return (int64_t)whole * 1000 + llround((us - whole) * 1000);
}

// Older releases write ids as strings.
static int32_t id_of(const cJSON *value)
{
    return cJSON_IsString(value) ? (int32_t)strtol(value->valuestring, NULL, 10)
                                 : (int32_t)(int64_t)number(value, -0x1p53, 0x1p53, 0);
}

static bool read_amount(const cJSON *args, const char *key, double lowest, double highest, double *amount,
                        struct error *error)
{
    *amount = number(item(args, key), lowest, highest, NAN);
    return !isnan(*amount) || FAIL(error, "its '%s' is missing or out of range", key);
}

static bool read_record(struct profile *profile, const cJSON *event, bool failed, struct error *error)
{
    const cJSON *args = item(event, "args");
    double type, device, address = 0, bytes, allocated, reserved, time;
    if (!read_amount(args, "Device Type", 0, INT8_MAX, &type, error))
        return false;
    if (type != DEVICE_TYPE_CUDA)
        return profile->has_host_records = true;
    if (!read_amount(args, "Device Id", 0, MOST_DEVICES - 1, &device, error) ||
        (!failed && !read_amount(args, "Addr", 0, (double)MADE_UP_PLACES / 2, &address, error)) ||
        !read_amount(args, "Bytes", failed ? 0 : -(double)LARGEST_TOTAL, failed ? INT64_MAX : LARGEST_TOTAL,
                     &bytes, error) ||
        !read_amount(args, "Total Allocated", 0, LARGEST_TOTAL, &allocated, error) ||
        !read_amount(args, "Total Reserved", 0, LARGEST_TOTAL, &reserved, error) ||
        !read_amount(event, "ts", 0, LATEST_US, &time, error))
        return false;
    int pid = id_of(item(event, "pid"));
    if (profile->records && pid != profile->pid)
        return FAIL(error,
                    "it is of process %d, and those before it of %d; give gpumem each process's own trace",
                    pid, profile->pid);
    profile->pid = pid;
    struct record record = {.time_ns = nanoseconds(item(event, "ts")),
                            .order = (uint32_t)arrlen(profile->records),
                            .thread = id_of(item(event, "tid")),
                            .address = (uint64_t)address,
                            .size = MIN((uint64_t)fabs(bytes), SIZE_LARGEST),
                            .allocated = (uint64_t)allocated,
                            .reserved = (uint64_t)reserved,
                            .type = failed      ? EVENT_FAILURE
                                    : bytes < 0 ? EVENT_FREE
                                                : EVENT_ALLOCATE,
                            .device = (uint16_t)device};
    if (record.size && (failed || record.address))
        arrput(profile->records, record);
    return true;
}

static void read_call(struct profile *profile, const cJSON *event, const char *name, bool python)
{
    const cJSON *args = item(event, "args");
    struct call call = {.start_ns = nanoseconds(item(event, "ts")),
                        .sequence = (int64_t)number(item(args, "Sequence number"), 0, 0x1p53, -1) + 1,
                        .thread = id_of(item(event, "tid")),
                        .python = python,
                        .backward = text_starts(name, "autograd::engine::")};
    call.end_ns = call.start_ns + nanoseconds(item(event, "dur"));
    // Built-in functions and modules have no file, and say no more than the calls around them.
    if (call.start_ns < 0 || call.end_ns < call.start_ns || (python && !text_has(name, "): ")))
        return;
    if (shgeti(profile->names, name) < 0)
        shputs(profile->names, ((__typeof__(*profile->names)){(char *)name}));
    call.name = shgets(profile->names, name).key;
    arrput(profile->calls, call);
}

static bool read_event(struct profile *profile, struct json_part part, struct error *error)
{
    static const char *const of_memory[] = {"\"name\":\"[memory]\"", "\"name\":\"[OutOfMemory]\"", NULL};
    static const char *const of_calls[] = {"\"cat\":\"cpu_op\"", "\"cat\":\"python_function\"",
                                           "\"name\":\"" STEP, NULL};
    bool memory = text_has_any(part.text, of_memory);
    if (!memory && !text_has_any(part.text, of_calls))
        return true;
    if (arrlen(profile->records) + arrlen(profile->calls) + arrlen(profile->step_starts_ns) >= MOST_ROWS)
        return FAIL(error, "it has over %s events; profile fewer steps", count_text(MOST_ROWS).text);
    cJSON *event = cJSON_ParseWithOpts(part.text, NULL, true);
    const char *name = cJSON_GetStringValue(item(event, "name"));
    const char *category = cJSON_GetStringValue(item(event, "cat"));
    bool ok = true;
    if (memory)
        ok = (name ? read_record(profile, event, text_equal(name, "[OutOfMemory]"), error)
                   : FAIL(error, "it is damaged")) ||
             FAIL_WITHIN(error, "the memory event at line %s", count_text(part.line).text);
    else if (name && !text_starts(name, STEP))
        read_call(profile, event, name, text_equal(category, "python_function"));
    else if (name && !text_starts(category, "gpu_"))
        arrput(profile->step_starts_ns, nanoseconds(item(event, "ts")));
    cJSON_Delete(event);
    return ok;
}

static void read_gpus(struct profile *profile, const cJSON *list)
{
    const cJSON *each;
    cJSON_ArrayForEach(each, list)
    {
        int id = (int)number(item(each, "id"), 0, MOST_DEVICES - 1, -1);
        const char *name = cJSON_GetStringValue(item(each, "name"));
        if (id < 0)
            continue;
        snprintf(profile->gpus[id].name, sizeof profile->gpus[id].name, "%s", name ? name : "");
        profile->gpus[id].total_bytes = (uint64_t)number(item(each, "totalGlobalMem"), 0, LARGEST_TOTAL, 0);
    }
}

static bool take(void *context, struct json_part part, struct error *error)
{
    struct profile *profile = context;
    if (!part.key)
        return read_event(profile, part, error);
    cJSON *value = cJSON_Parse(part.text);
    if (text_equal(part.key, "deviceProperties"))
        read_gpus(profile, value);
    else if (text_equal(part.key, "distributedInfo"))
        profile->rank = (int)number(item(value, "rank"), 0, INT32_MAX, -1);
    else if (text_equal(part.key, "baseTimeNanoseconds"))
        profile->base_ns = (int64_t)number(value, 0, LATEST_US * 1000, 0);
    cJSON_Delete(value);
    return true;
}

static int by_time(const void *a, const void *b)
{
    const struct record *one = a, *two = b;
    return one->time_ns != two->time_ns ? COMPARE(one->time_ns, two->time_ns)
                                        : COMPARE(one->order, two->order);
}

static void *allocate(size_t size)
{
    return heap_resize(NULL, size);
}

bool profile_read(struct input *input, struct profile *profile, struct error *error)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate, .free_fn = free});
    profile->rank = -1;
    sh_new_arena(profile->names);
    if (!json_stream_read(input, "traceEvents", take, profile, error))
        return false;
    ARRAY_SORT(profile->records, by_time);
    if (profile->records)
        return true;
    return profile->has_host_records
               ? FAIL(error,
                      "it is a trace of torch.profiler in which only the host's memory changed, and no GPU's")
               : FAIL(
                     error,
                     "it is a Chrome trace with no memory events; make it with torch.profiler.profile(profile_memory=True, "
                     "with_stack=True), or record the job: gpumem record -- COMMAND");
}

void profile_free(struct profile *profile)
{
    arrfree(profile->records);
    arrfree(profile->calls);
    arrfree(profile->step_starts_ns);
    shfree(profile->names);
}
