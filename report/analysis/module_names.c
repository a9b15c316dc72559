#include "report/analysis/module_names.h"

#include <string.h>

#include "lib/containers.h"

// The modules whose paths differ only in their numbers.
struct family {
    const char *key;
    struct label first;
    bool repeats, mixes_classes;
};

// It takes the text over.
static const char *intern(struct module_names *names, char *text)
{
    ptrdiff_t at = shputi(names->texts, text, 0);
    free(text);
    return names->texts[at].key;
}

static char *folded(const char *path)
{
    char *name = heap_copy(path), *to = name;
    for (const char *part = path; *part;) {
        size_t length = strcspn(part, ".");
        bool number = length && strspn(part, "0123456789") == length;
        to = mempcpy(to, number ? "*" : part, number ? 1 : length);
        part += length;
        if (*part)
            *to++ = *part++;
    }
    *to = '\0';
    return name;
}

void module_names_init(struct module_names *names, const struct catalog *catalog)
{
    *names = (struct module_names){0};
    sh_new_arena(names->texts);
    struct family *families = NULL;
    FOR_EACH (label, catalog->labels) {
        const char *name = label->module ? intern(names, folded(label->module)) : NULL;
        arrput(names->by_label, name);
        if (hmgeti(families, name) < 0)
            hmputs(families, ((struct family){name, *label}));
        struct family *family = hmgetp(families, name);
        family->repeats |= label->module != family->first.module;
        family->mixes_classes |= label->module_class != family->first.module_class;
    }
    FOR_EACH (label, catalog->labels) {
        const char **name = &names->by_label[label - catalog->labels];
        const struct family *family = hmgetp(families, *name);
        if (!family->repeats)
            *name = label->module;
        else if (family->mixes_classes && label->module_class)
            *name = intern(names, heap_format("%s (%s)", *name, label->module_class));
    }
    hmfree(families);
}

void module_names_free(struct module_names *names)
{
    arrfree(names->by_label);
    shfree(names->texts);
}
