// Perfetto's own format: a stream of TracePacket messages, each a track's description or an event on a track.
#include "trace/formats/export.h"
#include "lib/containers.h"
#include "lib/protobuf.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/lines.h"

// The numbers of the fields and values in perfetto_trace.proto.
enum {
    TRACE_PACKET = 1,
    PACKET_TIMESTAMP = 8,
    PACKET_SEQUENCE = 10,
    PACKET_EVENT = 11,
    PACKET_TRACK = 60,
    TRACK_UUID = 1,
    TRACK_NAME = 2,
    TRACK_PROCESS = 3,
    TRACK_PARENT = 5,
    TRACK_COUNTER = 8,
    PROCESS_PID = 1,
    PROCESS_NAME = 6,
    COUNTER_UNIT = 3,
    UNIT_BYTES = 3,
    FIELD_ANNOTATION = 4,
    FIELD_TYPE = 9,
    FIELD_TRACK = 11,
    FIELD_NAME = 23,
    FIELD_COUNTER = 30,
    ANNOTATION_NUMBER = 3,
    ANNOTATION_TEXT = 6,
    ANNOTATION_POINTER = 7,
    ANNOTATION_NAME = 10,
};

enum mark {
    SLICE_BEGIN = 1,
    SLICE_END,
    INSTANT,
    COUNTER,
};

// Hashed whole. Slices on one track must nest, so those that may overlap get a lane each; Perfetto shows
// lanes of one name as one track.
struct track {
    const char *name;
    row_id process, gpu, pool;
    uint32_t lane;
};

struct process_state {
    uint64_t now_ns;
    bool thin;        // its slice of trimmed history is open
    uint64_t *phases; // by lane: one more than the open range's id, or 0
};

struct stream {
    FILE *out;
    const struct catalog *catalog;
    uint8_t *bytes;
    size_t packet, body; // the messages that are open in them
    struct {
        struct track key;
        uint64_t value;
    } * tracks;
    struct level *levels; // by pool
    struct process_state *processes;
    char **lines; // by site, once asked for
};

static void begin_packet(struct stream *stream, uint64_t time_ns, int body)
{
    ARRAY_CLEAR(stream->bytes);
    stream->packet = protobuf_begin(&stream->bytes, TRACE_PACKET);
    protobuf_number(&stream->bytes, PACKET_TIMESTAMP, time_ns);
    protobuf_number(&stream->bytes, PACKET_SEQUENCE, 1);
    stream->body = protobuf_begin(&stream->bytes, body);
}

static void end_packet(struct stream *stream)
{
    protobuf_end(&stream->bytes, stream->body);
    protobuf_end(&stream->bytes, stream->packet);
    fwrite(stream->bytes, 1, arrlenu(stream->bytes), stream->out);
}

// A process's track has its row's id as its uuid.
static void describe_process(struct stream *stream, row_id id)
{
    const struct process *process = &stream->catalog->processes[id];
    const char *command = process->command ? process->command : stream->catalog->run.command;
    char name[200] = "";
    if (process->rank >= 0)
        text_append(name, sizeof name, "rank %d: ", process->rank);
    text_append(name, sizeof name, "%s", command ? command : "process");
    begin_packet(stream, 0, PACKET_TRACK);
    protobuf_number(&stream->bytes, TRACK_UUID, (uint64_t)id);
    size_t begun = protobuf_begin(&stream->bytes, TRACK_PROCESS);
    protobuf_number(&stream->bytes, PROCESS_PID, (uint64_t)(process->pid > 0 ? process->pid : id));
    protobuf_text(&stream->bytes, PROCESS_NAME, text_clean(name));
    protobuf_end(&stream->bytes, begun);
    end_packet(stream);
}

static uint64_t track_uuid(struct stream *stream, struct track track, bool counts)
{
    const struct catalog *catalog = stream->catalog;
    uint64_t uuid = hmget(stream->tracks, track);
    if (uuid)
        return uuid;
    uuid = arrlenu(catalog->processes) + hmlenu(stream->tracks);
    hmput(stream->tracks, track, uuid);
    char name[200] = "";
    if (track.gpu)
        text_append(name, sizeof name, "GPU %d: ", catalog->gpus[track.gpu].ordinal);
    if (track.pool)
        text_append(name, sizeof name, "%.100s: ", pool_title(&catalog->pools[track.pool]));
    text_append(name, sizeof name, "%s", track.name);
    begin_packet(stream, 0, PACKET_TRACK);
    protobuf_number(&stream->bytes, TRACK_UUID, uuid);
    protobuf_number(&stream->bytes, TRACK_PARENT, (uint64_t)track.process);
    protobuf_text(&stream->bytes, TRACK_NAME, text_clean(name));
    if (counts) {
        size_t begun = protobuf_begin(&stream->bytes, TRACK_COUNTER);
        protobuf_number(&stream->bytes, COUNTER_UNIT, UNIT_BYTES);
        protobuf_end(&stream->bytes, begun);
    }
    end_packet(stream);
    return uuid;
}

static void begin_mark(struct stream *stream, struct track track, enum mark mark, const char *name)
{
    uint64_t uuid = track_uuid(stream, track, mark == COUNTER);
    begin_packet(stream, stream->processes[track.process].now_ns, PACKET_EVENT);
    protobuf_number(&stream->bytes, FIELD_TYPE, mark);
    protobuf_number(&stream->bytes, FIELD_TRACK, uuid);
    protobuf_text(&stream->bytes, FIELD_NAME, name);
}

static void annotate_number(struct stream *stream, const char *name, int field, uint64_t number)
{
    size_t begun = protobuf_begin(&stream->bytes, FIELD_ANNOTATION);
    protobuf_text(&stream->bytes, ANNOTATION_NAME, name);
    protobuf_number(&stream->bytes, field, number);
    protobuf_end(&stream->bytes, begun);
}

static void annotate_text(struct stream *stream, const char *name, const char *text)
{
    if (!text)
        return;
    size_t begun = protobuf_begin(&stream->bytes, FIELD_ANNOTATION);
    protobuf_text(&stream->bytes, ANNOTATION_NAME, name);
    protobuf_text(&stream->bytes, ANNOTATION_TEXT, text);
    protobuf_end(&stream->bytes, begun);
}

static const char *line_of(struct stream *stream, const struct site *site)
{
    char **line = &stream->lines[site - stream->catalog->sites];
    if (!*line)
        *line = heap_copy(line_text(stream->catalog, site->line, site->backward).text);
    return *line;
}

static void put_count(struct stream *stream, const struct site *site, row_id pool, const char *name,
                      uint64_t bytes)
{
    begin_mark(stream, (struct track){name, site->process, site->gpu, pool}, COUNTER, NULL);
    protobuf_number(&stream->bytes, FIELD_COUNTER, bytes);
    end_packet(stream);
}

static void put_levels(struct stream *stream, const struct event *event)
{
    const struct site *site = event_allocation_site(event);
    struct level *level = &stream->levels[site->pool], before = *level;
    level_apply(level, stream->catalog, event);
    if (site->pool && level->requested != before.requested)
        put_count(stream, site, site->pool, event->type == EVENT_SAMPLE ? "in use, as sampled" : "requested",
                  level->requested);
    if (site->pool && level->reserved != before.reserved)
        put_count(stream, site, site->pool, "reserved", level->reserved);
}

static void put_lifetime(struct stream *stream, const struct event *event)
{
    const struct site *site = event->allocation->site;
    bool request = site->kind == KIND_REQUEST, born = event->type == EVENT_ALLOCATE;
    if (event->type == EVENT_FREE || (kind_is_handle(site->kind) && !event->size))
        return;
    struct track track = {request ? "requests" : "driver allocations and handles", site->process, site->gpu,
                          request ? site->pool : 0, (uint32_t)event->allocation->slot};
    begin_mark(stream, track, born ? SLICE_BEGIN : SLICE_END, born ? line_of(stream, site) : NULL);
    if (born) {
        annotate_number(stream, "bytes", ANNOTATION_NUMBER, event->size);
        annotate_number(stream, "address", ANNOTATION_POINTER, event->address);
        if (site->stream)
            annotate_number(stream, "stream", ANNOTATION_POINTER, site->stream);
        annotate_text(stream, "kind", request ? NULL : kind_name(site->kind));
        annotate_text(stream, "library", site->library);
    }
    end_packet(stream);
}

static void put_phase(struct stream *stream, const struct event *event)
{
    bool begins = event->type == EVENT_PHASE_BEGIN;
    uint64_t **lanes = &stream->processes[event->site->process].phases, id = event->address + 1;
    uint32_t lane = 0;
    while (lane < arrlenu(*lanes) && (*lanes)[lane] != (begins ? 0 : id))
        lane++;
    if (lane == arrlenu(*lanes)) {
        if (!begins)
            return;
        arrput(*lanes, 0);
    }
    (*lanes)[lane] = begins ? id : 0;
    begin_mark(stream, (struct track){"NVTX ranges", event->site->process, .lane = lane},
               begins ? SLICE_BEGIN : SLICE_END, begins ? event->text : NULL);
    end_packet(stream);
}

static void put_trimmed(struct stream *stream, row_id process, bool thin)
{
    if (stream->processes[process].thin == thin)
        return;
    stream->processes[process].thin = thin;
    begin_mark(stream, (struct track){"trimmed history", process}, thin ? SLICE_BEGIN : SLICE_END,
               thin ? "most allocations of this time were dropped" : NULL);
    end_packet(stream);
}

static void put_instant(struct stream *stream, const struct event *event, const char *track, const char *name)
{
    const struct site *site = event->site;
    begin_mark(stream, (struct track){track, site->process, site->gpu}, INSTANT, name);
    annotate_text(stream, "line", line_of(stream, site));
    annotate_text(stream, "call", site->entry ? site->entry : site->call);
    annotate_text(stream, "text", event->text == name ? NULL : event->text);
    if (event->size)
        annotate_number(stream, "bytes", ANNOTATION_NUMBER, event->size);
    if (event->free_bytes != UNKNOWN_BYTES)
        annotate_number(stream, "free_bytes", ANNOTATION_NUMBER, event->free_bytes);
    end_packet(stream);
}

static bool visit(void *context, const struct event *event)
{
    struct stream *stream = context;
    const struct site *site = event_allocation_site(event);
    // Time always moves on: threads' clocks can be read out of order, and old snapshots have no times at all.
    uint64_t *now_ns = &stream->processes[site->process].now_ns;
    *now_ns = MAX(*now_ns + 1, (uint64_t)event->time_us * 1000);
    put_trimmed(stream, site->process, event->number <= stream->catalog->run.trimmed_event);
    put_levels(stream, event);
    switch (event->type) {
    case EVENT_ALLOCATE:
    case EVENT_FREE:
    case EVENT_COMPLETE:
        put_lifetime(stream, event);
        break;
    case EVENT_MEASUREMENT:
        if (event->size)
            put_count(stream, site, 0, "process", event->size);
        if (event->free_bytes != UNKNOWN_BYTES)
            put_count(stream, site, 0, "free", event->free_bytes);
        break;
    case EVENT_FAILURE:
    case EVENT_LIBRARY_FAILURE:
        put_instant(stream, event, event->recovered ? "failures, recovered from" : "failures",
                    event->text ? event->text : "out of memory");
        break;
    case EVENT_EMPTY_CACHE:
    case EVENT_RETRY:
    case EVENT_LIMIT:
    case EVENT_SETTINGS:
        put_instant(stream, event, "pool events", event_type_name(event->type));
        break;
    case EVENT_PHASE_BEGIN:
    case EVENT_PHASE_END:
        put_phase(stream, event);
        break;
    default:
        break;
    }
    return !ferror(stream->out);
}

bool export_perfetto(struct trace *trace, FILE *out, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct stream stream = {.out = out,
                            .catalog = catalog,
                            .levels = heap_zeroed(arrlenu(catalog->pools), sizeof *stream.levels),
                            .processes = heap_zeroed(arrlenu(catalog->processes), sizeof *stream.processes),
                            .lines = heap_zeroed(arrlenu(catalog->sites), sizeof *stream.lines)};
    for (row_id id = 1; id < arrlen(catalog->processes); id++)
        describe_process(&stream, id);
    bool ok = trace_scan(trace, 0, visit, &stream, error);
    for (size_t i = 0; i < arrlenu(catalog->sites); i++)
        free(stream.lines[i]);
    for (row_id id = 1; id < arrlen(catalog->processes); id++) {
        put_trimmed(&stream, id, false);
        arrfree(stream.processes[id].phases);
    }
    free(stream.lines);
    free(stream.processes);
    free(stream.levels);
    hmfree(stream.tracks);
    arrfree(stream.bytes);
    return ok;
}
