#include "trace/model/failures.h"

#include "lib/size.h"

// Loading code or making a context asks for no size. This is more than most of them take.
#define ASSUMED_SHORTFALL (64 * MIB)
// Some libraries look at free memory and give up without asking the driver.
#define NEARLY_FULL (256 * MIB)

bool event_is_request_oom(const struct catalog *catalog, const struct event *event)
{
    return event_out_of_memory(event) && !event->recovered && site_requests(catalog, event->site);
}

bool event_is_outside_oom(const struct catalog *catalog, const struct event *event)
{
    const struct site *site = event->site;
    if (event->recovered || !site->gpu)
        return false;
    if (event->type == EVENT_LIBRARY_FAILURE)
        return event->text && event->free_bytes < NEARLY_FULL;
    bool on_gpu = !site->kind || kind_fills_pools(site->kind) || site->kind == KIND_MAPPING ||
                  kind_is_handle(site->kind);
    return event_out_of_memory(event) && on_gpu && !catalog_pool_counts(catalog, site->pool);
}

uint64_t outside_oom_need(const struct event *event)
{
    if (event->size)
        return event->size;
    return round_up(event->free_bytes == UNKNOWN_BYTES ? 0 : event->free_bytes, MIB) + ASSUMED_SHORTFALL;
}

enum failure_sort failure_sort_of(const struct catalog *catalog, const struct event *event)
{
    if (event->type != EVENT_FAILURE && event->type != EVENT_LIBRARY_FAILURE)
        return FAILURE_SORTS;
    return event_is_fatal(event)                  ? FAILED_KERNEL
           : event_is_outside_oom(catalog, event) ? FAILED_CALL
           : event_is_request_oom(catalog, event) ? FAILED_REQUEST
                                                  : FAILURE_SORTS;
}
