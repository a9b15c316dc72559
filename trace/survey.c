#include "trace/survey.h"

#include "lib/containers.h"
#include "lib/size.h"
#include "trace/starving.h"

struct pass {
    const struct catalog *catalog;
    struct gpu_survey *surveys;
};

static bool note(void *context, const struct event *event)
{
    const struct pass *pass = context;
    struct gpu_survey *survey = &pass->surveys[event->site->gpu];
    bool starves = event_starves(pass->catalog, event), fatal = event_is_fatal(event);
    survey->starved |= starves;
    survey->accesses |= event->type == EVENT_ACCESS || event->type == EVENT_CAPTURE;
    if (fatal && !survey->fault) {
        survey->fault = event->status;
        survey->fault_name = event->text;
    }
    if (starves || fatal || event_refuses(pass->catalog, event))
        survey->failed_us = MIN(survey->failed_us, event->time_us);
    return true;
}

bool trace_survey(struct trace *trace, struct gpu_survey **surveys, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct pass pass = {catalog, heap_zeroed(arrlenu(catalog->gpus), sizeof **surveys)};
    for (size_t i = 0; i < arrlenu(catalog->gpus); i++)
        pass.surveys[i].failed_us = INT64_MAX;
    bool ok = trace_scan_events(trace, 0, note, &pass, error);
    if (!ok)
        free(pass.surveys);
    *surveys = ok ? pass.surveys : NULL;
    return ok;
}
