#include "report/render/json.h"

#include <inttypes.h>

#include "lib/containers.h"
#include "lib/text.h"
#include "trace/model/lines.h"

static void *allocate(size_t size)
{
    return heap_resize(NULL, size);
}

cJSON *json_start(void)
{
    cJSON_InitHooks(&(cJSON_Hooks){.malloc_fn = allocate, .free_fn = free});
    return cJSON_CreateObject();
}

static bool is_row(const cJSON *object)
{
    const cJSON *field;
    cJSON_ArrayForEach(field, object) if (cJSON_IsArray(field) || cJSON_IsObject(field)) return false;
    return cJSON_IsObject(object);
}

static void print_flat(FILE *out, const cJSON *item)
{
    char *text = cJSON_PrintUnformatted(item);
    fputs(text, out);
    cJSON_free(text);
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as our own document
static void print_nested(FILE *out, const cJSON *parent, int indent)
{
    fputc(cJSON_IsArray(parent) ? '[' : '{', out);
    for (const cJSON *item = parent->child; item; item = item->next) {
        fprintf(out, "\n%*s", indent + 2, "");
        if (item->string) {
            print_flat(out, &(cJSON){.type = cJSON_String, .valuestring = item->string});
            fputs(": ", out);
        }
        if (!item->child || (!item->string && is_row(item)))
            print_flat(out, item);
        else
            print_nested(out, item, indent + 2);
        fputs(item->next ? "," : "", out);
    }
    fprintf(out, "\n%*s%c", indent, "", cJSON_IsArray(parent) ? ']' : '}');
}

void json_finish(FILE *out, cJSON *document)
{
    print_nested(out, document, 0);
    fputc('\n', out);
    cJSON_Delete(document);
}

cJSON *json_append_object(cJSON *array)
{
    cJSON *object = cJSON_CreateObject();
    cJSON_AddItemToArray(array, object);
    return object;
}

void json_count(cJSON *object, const char *key, uint64_t count)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, count);
    cJSON_AddRawToObject(object, key, digits);
}

void json_change(cJSON *object, const char *key, int64_t change)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRId64, change);
    cJSON_AddRawToObject(object, key, digits);
}

void json_count_or_null(cJSON *object, const char *key, bool known, uint64_t count)
{
    if (known)
        json_count(object, key, count);
    else
        cJSON_AddNullToObject(object, key);
}

// A text that was cut to a length may end in half a character.
static cJSON *clean_string(const char *text)
{
    cJSON *string = cJSON_CreateString(text);
    text_clean(string->valuestring);
    return string;
}

void json_text(cJSON *object, const char *key, const char *text)
{
    cJSON_AddItemToObject(object, key, text ? clean_string(text) : cJSON_CreateNull());
}

void json_texts(cJSON *object, const char *key, const char *const *texts)
{
    cJSON *list = cJSON_AddArrayToObject(object, key);
    FOR_EACH (text, texts)
        cJSON_AddItemToArray(list, clean_string(*text));
}

void json_address(cJSON *object, const char *key, uint64_t address)
{
    char digits[24];
    snprintf(digits, sizeof digits, "0x%" PRIx64, address);
    json_text(object, key, digits);
}

void json_line(cJSON *object, const struct catalog *catalog, row_id line, bool backward)
{
    const struct frame *frame = &catalog->frames[line];
    json_text(object, "location",
              frame->file || frame->module || backward ? line_text(catalog, line, backward).text : NULL);
    json_text(object, "file", frame->file);
    json_count_or_null(object, "line", frame->line > 0, (uint64_t)frame->line);
    json_text(object, "function", frame->function);
    cJSON_AddBoolToObject(object, "backward", backward);
}

cJSON *json_frame(cJSON *object, const struct catalog *catalog, row_id id)
{
    if (!id) {
        cJSON_AddNullToObject(object, "frame");
        return NULL;
    }
    cJSON *frame = cJSON_AddObjectToObject(object, "frame");
    json_line(frame, catalog, id, false);
    cJSON_DeleteItemFromObject(frame, "backward");
    return frame;
}

void json_held_line(cJSON *object, const struct catalog *catalog, const struct held_line *held)
{
    json_line(object, catalog, held->line, held->backward);
    cJSON *frame = json_frame(object, catalog, held->frame);
    if (frame)
        json_count(frame, "bytes", held->frame_bytes);
    json_count(object, "bytes", held->holding.bytes);
}

void json_gpu(cJSON *object, const struct catalog *catalog, row_id id)
{
    const struct gpu *gpu = &catalog->gpus[id];
    const struct process *process = &catalog->processes[gpu->process];
    json_count_or_null(object, "pid", process->pid > 0, (uint64_t)process->pid);
    json_count_or_null(object, "rank", process->rank >= 0, (uint64_t)process->rank);
    json_count(object, "gpu", (unsigned)gpu->ordinal);
    json_text(object, "gpu_name", gpu->name);
    json_text(object, "gpu_uuid", gpu->uuid);
}

void json_notes(cJSON *object, const struct catalog *catalog)
{
    cJSON_AddBoolToObject(object, "complete", catalog_complete(catalog));
    cJSON *notes = cJSON_AddArrayToObject(object, "notes");
    for (row_id id = 1; id < arrlen(catalog->notes); id++)
        if (!catalog_note_repeats(catalog, id))
            cJSON_AddItemToArray(notes, clean_string(catalog->notes[id].text));
}
