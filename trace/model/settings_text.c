#include "trace/model/settings_text.h"

#include <ctype.h>
#include <string.h>

#include "lib/containers.h"

// Commas inside brackets belong to the value.
static char *next_item(char **rest)
{
    char *item = *rest, *end = item + strcspn(item, ",[");
    if (*end == '[')
        end += strcspn(end, "]");
    end += strcspn(end, ",");
    *rest = *end ? end + 1 : end;
    *end = '\0';
    return item;
}

struct settings_text settings_text_split(const char *text)
{
    struct settings_text settings = {.words = heap_zeroed(text ? strlen(text) + 1 : 1, 1)};
    for (char *out = settings.words; text && *text; text++)
        if (!isspace((unsigned char)*text))
            *out++ = *text;
    for (char *rest = settings.words; *rest;) {
        char *value = next_item(&rest);
        const char *key = strsep(&value, ":");
        if (*key)
            arrput(settings.items, ((struct setting_item){key, value}));
    }
    return settings;
}

void settings_text_free(struct settings_text *settings)
{
    arrfree(settings->items);
    free(settings->words);
}
