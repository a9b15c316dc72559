// One row an event, as RFC 4180 has it.
#include <inttypes.h>
#include <string.h>

#include "lib/containers.h"
#include "trace/formats/export.h"

#define HEADER                                                                                                 \
    "event,time_us,type,pid,rank,gpu,pool,thread,stream,kind,address,size,allocation,dropped,requested_bytes," \
    "reserved_bytes,free_bytes,status,recovered,call,library,file,line,function,backward,text\r\n"

struct table {
    FILE *out;
    const struct catalog *catalog;
    struct level *levels; // by pool
};

static void put_number(FILE *out, bool known, uint64_t number)
{
    putc(',', out);
    if (known)
        fprintf(out, "%" PRIu64, number);
}

// A spreadsheet runs a cell that starts like a formula, quoted or not, unless an apostrophe comes first. In
// some languages it also starts a cell at each semicolon.
static void put_text(FILE *out, const char *text)
{
    putc(',', out);
    if (!text)
        return;
    putc('"', out);
    for (const char *at = text; *at; at++) {
        int first = at == text || at[-1] == ';' ? at[strspn(at, " \"")] : '\0';
        if (first && strchr("=+-@", first))
            putc('\'', out);
        if (*at == '"')
            putc('"', out);
        putc(*at, out);
    }
    putc('"', out);
}

// In hexadecimal, since a spreadsheet keeps only 15 digits of a number.
static void put_address(FILE *out, bool known, uint64_t address)
{
    putc(',', out);
    if (known)
        fprintf(out, "0x%" PRIx64, address);
}

static bool visit(void *context, const struct event *event)
{
    struct table *table = context;
    FILE *out = table->out;
    const struct catalog *catalog = table->catalog;
    const struct site *origin = event_allocation_site(event), *site = event->site;
    const struct process *process = &catalog->processes[origin->process];
    const struct frame *line = &catalog->frames[origin->line];
    struct level *level = &table->levels[origin->pool];
    level_apply(level, catalog, event);
    bool failed = event->type == EVENT_FAILURE || event->type == EVENT_LIBRARY_FAILURE;
    bool dropped = event->type == EVENT_DROPPED;

    fprintf(out, "%" PRId64 ",%" PRId64 ",%s", event->number, event->time_us, event_type_name(event->type));
    put_number(out, process->pid > 0, (uint64_t)process->pid);
    put_number(out, process->rank >= 0, (uint64_t)process->rank);
    put_number(out, origin->gpu, (unsigned)catalog->gpus[origin->gpu].ordinal);
    put_text(out, catalog->pools[origin->pool].name);
    put_number(out, site->thread > 0, (uint64_t)site->thread);
    put_address(out, true, site->stream);
    put_text(out, kind_name(origin->kind));
    put_address(out, event->address && !dropped, event->address);
    put_number(out, event->size || event->allocation, event->size);
    put_number(out, event->allocation, event->allocation ? (uint64_t)event->allocation->event : 0);
    put_number(out, dropped, event->address);
    put_number(out, origin->pool, level->requested);
    put_number(out, origin->pool && pool_shows_segments(&catalog->pools[origin->pool]), level->reserved);
    put_number(out, !event->allocation && event->free_bytes != UNKNOWN_BYTES, event->free_bytes);
    put_number(out, event->status, (unsigned)event->status);
    put_number(out, failed, event->recovered);
    put_text(out, site->call);
    put_text(out, site->library);
    put_text(out, line->file ? line->file : line->module);
    put_number(out, line->line > 0, (uint64_t)line->line);
    put_text(out, line->function);
    put_number(out, true, origin->backward);
    put_text(out, event->text);
    fputs("\r\n", out);
    return !ferror(out);
}

bool export_csv(struct trace *trace, FILE *out, struct error *error)
{
    const struct catalog *catalog = trace_catalog(trace);
    struct table table = {out, catalog, heap_zeroed(arrlenu(catalog->pools), sizeof *table.levels)};
    fputs(HEADER, out);
    bool ok = trace_scan(trace, 0, visit, &table, error);
    free(table.levels);
    return ok;
}
