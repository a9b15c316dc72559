#include "report/render/json.h"
#include "report/render/render.h"

static void add_failure(cJSON *failure, const struct catalog *catalog, const struct run_result *result)
{
    const struct site *site = &catalog->sites[result->failure.site];
    json_count(failure, "request", result->requests + 1);
    json_count(failure, "event", (uint64_t)result->failure.event);
    json_count(failure, "size_bytes", result->failure.size);
    json_text(failure, "call", site->entry ? site->entry : site->call);
    json_text(failure, "driver_call", site->call);
    json_count_or_null(failure, "status", result->failure.status, (unsigned)result->failure.status);
    json_text(failure, "status_name", *result->failure.status_name ? result->failure.status_name : NULL);
    if (result->outcome == OUTCOME_ILLEGAL_ADDRESS) {
        json_text(failure, "kernel", *result->failure.kernel ? result->failure.kernel : NULL);
        json_count_or_null(failure, "parameter", result->failure.parameter,
                           (unsigned)result->failure.parameter);
        json_line(cJSON_AddObjectToObject(failure, "allocated"), catalog,
                  catalog->sites[result->failure.allocated_at].line, false);
        json_line(cJSON_AddObjectToObject(failure, "freed"), catalog,
                  catalog->sites[result->failure.freed_at].line, false);
    }
    cJSON_AddBoolToObject(failure, "real_call", result->failure.real_call);
    json_address(failure, "stream", site->stream);
    json_line(failure, catalog, site->line, site->backward);
    json_frame(failure, catalog, frame_explaining(catalog, site));
    cJSON_AddBoolToObject(failure, "as_recorded", result->failure.recorded);
    cJSON_AddBoolToObject(failure, "initial_segment", result->failure.at_start);
    cJSON_AddBoolToObject(failure, "pool_at_maximum", result->failure.at_own_maximum);
    json_count(failure, "live_bytes", result->last.requested);
    json_count(failure, "reserved_bytes", result->last.reserved);
    json_count_or_null(failure, "largest_free_block_bytes",
                       result->failure.largest_free_block != UNKNOWN_BYTES,
                       result->failure.largest_free_block);
    json_count(failure, "outside_bytes", result->failure.outside);
}

static void add_recorded(cJSON *recorded, const struct pool *pool, const char *outcome)
{
    json_text(recorded, "outcome", outcome);
    json_text(recorded, "pool", pool->name);
    json_text(recorded, "strategy", pool->strategy);
    json_text(recorded, "config", pool->settings);
    json_count(recorded, "requests", pool->requests);
    json_count(recorded, "peak_requested_bytes", pool->peak.requested);
    json_count_or_null(recorded, "peak_reserved_bytes", pool->peak.reserved || !pool->peak.requested,
                       pool->peak.reserved);
}

static void add_order(cJSON *order, const struct replay *replay)
{
    cJSON_AddBoolToObject(order, "changes_outcome", replay->order.changes_outcome);
    json_count(order, "lowest_peak_bytes", replay->order.lowest_peak);
    json_count(order, "highest_peak_bytes", replay->order.highest_peak);
}

void render_replay_json(FILE *out, const struct catalog *catalog, const struct replay *replay)
{
    const struct run_result *result = &replay->result;
    const struct pool *pool = &catalog->pools[replay->spec.pool];
    cJSON *document = json_start();
    json_text(document, "outcome", outcome_name(result->outcome));
    json_text(document, "device", replay->on_gpu ? "cuda" : "sim");
    json_text(document, "strategy", replay->strategy_name);
    json_text(document, "config", replay->spec.config);
    json_count(document, "requests", result->requests);
    json_count(document, "peak_requested_bytes", result->peak.requested);
    json_count(document, "peak_reserved_bytes", result->peak.reserved);
    json_count(document, "final_reserved_bytes", result->last.reserved);
    json_count(document, "driver_allocations", result->takes);
    json_count(document, "driver_frees", result->returns);
    json_count(document, "driver_calls", result->driver_calls);
    json_count(document, "retries", result->retries);
    json_count_or_null(document, "capacity_bytes", result->capacity != CAPACITY_UNLIMITED, result->capacity);
    json_count_or_null(document, "pool_limit_bytes", result->limit != SIZE_UNLIMITED, result->limit);
    cJSON_AddBoolToObject(document, "repeats_recording", result->exact);
    cJSON_AddBoolToObject(document, "approximate", result->approximate);
    cJSON_AddBoolToObject(document, "disturbed_by_other_processes", result->blurred);
    json_count(document, "recorded_failures_passed", result->failures_passed);
    json_count(document, "recorded_failures_survived", result->failures_survived);
    cJSON_AddBoolToObject(document, "trace_ended_early", replay_only_ran_out_of_trace(catalog, replay));
    cJSON *faulting = cJSON_AddArrayToObject(document, "faults_under");
    for (unsigned i = 0; strategies[i]; i++)
        if (replay->faults_under >> i & 1)
            cJSON_AddItemToArray(faulting, cJSON_CreateString(strategies[i]->name));
    json_count(document, "silent_accesses", result->silent_accesses);
    json_count(document, "recorded_rescues", result->rescues);
    json_count(document, "outside_retries", result->outside_retries);
    json_count_or_null(document, "assumed_need_bytes", result->assumed_need, result->assumed_need);
    json_count(document, "real_handles", result->real_handles);
    json_count(document, "held_handles", result->held_handles);
    if (result->outcome == OUTCOME_OK)
        cJSON_AddNullToObject(document, "failure");
    else
        add_failure(cJSON_AddObjectToObject(document, "failure"), catalog, result);
    cJSON_AddBoolToObject(document, "other_orders_tried", replay->order.weighed);
    if (replay->order.matters)
        add_order(cJSON_AddObjectToObject(document, "address_order"), replay);
    else
        cJSON_AddNullToObject(document, "address_order");
    add_recorded(cJSON_AddObjectToObject(document, "recorded"), pool, replay_recorded_outcome(replay));
    json_gpu(cJSON_GetObjectItem(document, "recorded"), catalog, pool->gpu);
    json_text(cJSON_GetObjectItem(document, "recorded"), "fault", replay->recorded_fault);
    json_text(document, "why_simulated", *replay->why_simulated ? replay->why_simulated : NULL);
    json_texts(document, "warnings", (const char *const *)replay->unknowns);
    json_notes(document, catalog);
    json_finish(out, document);
}
