#include "cmd/doctor/checks.h"
#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"

// The rest of the line of probe.py's list that starts with this word, or null. The caller frees it.
static char *listed(const char *list, const char *word)
{
    char *start = heap_format("\nfound %s ", word);
    const char *line = strstr(list, start), *rest = line ? line + strlen(start) : NULL;
    free(start);
    return rest ? heap_format("%.*s", (int)strcspn(rest, "\n"), rest) : NULL;
}

static bool try_framework(struct doctor *doctor, const struct framework *framework, const char *version,
                          char *const *command)
{
    struct trace *trace;
    struct error error;
    if (!trial_record(command, &trace, &error)) {
        doctor_say(
            doctor, HEALTH_LIMITED, framework->title,
            "install a build of it for CUDA that suits the driver, and see that the GPU has free memory",
            "%s cannot use the GPU: %s", version, error.message);
        return false;
    }
    const struct pool *pool = trial_pool(trace, framework->name);
    const char *gap = trial_gap(trace);
    if (!pool || !(pool->requests || pool->opaque))
        doctor_say(doctor, HEALTH_LIMITED, framework->title, framework->unseen_fix, "%s: %s", version,
                   gap ? gap : "gpumem sees only its driver calls");
    else if (gap)
        doctor_say(doctor, HEALTH_LIMITED, framework->title, NULL, "%s: gpumem sees %s, but %s", version,
                   framework->seen, gap);
    else
        doctor_say(doctor, HEALTH_FINE, framework->title, NULL, "%s: gpumem sees %s", version,
                   framework->seen);
    bool whole = !gap;
    trace_close(trace);
    return whole;
}

static bool try_each(struct doctor *doctor, const char *list, char *python, char *probe, bool can_record)
{
    bool recorded = false;
    for (const struct framework *each = frameworks; each < frameworks + FRAMEWORK_COUNT; each++) {
        if (!each->package)
            continue;
        char *version = listed(list, each->package);
        if (!version)
            doctor_say(doctor, HEALTH_FINE, each->title, NULL, "not installed");
        else if (!can_record)
            doctor_say(doctor, HEALTH_FINE, each->title, NULL, "%s, not tried: gpumem would see %s", version,
                       each->seen);
        else
            recorded |=
                try_framework(doctor, each, version, (char *[]){python, probe, (char *)each->package, NULL});
        free(version);
    }
    return recorded;
}

bool check_frameworks(struct doctor *doctor, bool can_record, bool *recorded, struct error *error)
{
    char *python = doctor->python ? (char *)doctor->python : "python3", *probe, *list;
    *recorded = false;
    // The check of the installation has said so.
    if (!file_shipped("probe.py", &probe, error))
        return true;
    bool ran = trial_run((char *[]){python, probe, NULL}, &list, error);
    char *usable = ran ? listed(list, "python") : NULL, *old = ran ? listed(list, "old-python") : NULL;
    if (usable) {
        doctor_say(doctor, HEALTH_FINE, "Python", NULL, "%s", usable);
        *recorded = try_each(doctor, list, python, probe, can_record);
    } else if (old) {
        doctor_say(doctor, HEALTH_LIMITED, "Python", "use CPython 3.9 or later, and name it in --python",
                   "%s is too old for Python stacks, and for the pools of CuPy, RMM and JAX", old);
    } else if (!doctor->python) {
        doctor_say(doctor, HEALTH_FINE, "Python", NULL, "no python3 runs here, so no framework was tried");
    } else if (ran) {
        error_set(error, FAULT_INPUT, "%s is not a Python", python);
    } else {
        error->fault = FAULT_INPUT;
        error_prefix(error, "--python");
    }
    bool fine = usable || old || !doctor->python;
    free(usable);
    free(old);
    free(list);
    free(probe);
    return fine;
}
