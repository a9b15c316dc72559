#include "trace/collector/packages.h"

#include <dirent.h>
#include <string.h>

#include "lib/containers.h"
#include "lib/text.h"

#define RECORD_END ".dist-info"

static int is_record(const struct dirent *entry)
{
    return text_ends(entry->d_name, RECORD_END) && *entry->d_name != '~';
}

// An installer leaves a folder NAME-VERSION.dist-info for each package, with no dash in either part.
static void read_folder(struct writer *writer, row_id process, const char *folder)
{
    struct dirent **entries;
    int count = scandir(folder, &entries, is_record, alphasort);
    for (int i = 0; i < count; i++) {
        char *name = entries[i]->d_name;
        name[strlen(name) - strlen(RECORD_END)] = '\0';
        char *dash = strchr(name, '-');
        if (dash) {
            *dash = '\0';
            if (!catalog_fact(writer_catalog(writer), process, FACT_PACKAGE, name))
                writer_fact(writer, (struct fact){process, FACT_PACKAGE, name, dash + 1});
        }
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

// The length of the path's start that names a folder of installed folders; 0 where it is in none.
static size_t folder_length(const char *path)
{
    // `pip install --target` makes such a folder under any name.
    static const char *const folders[] = {"/torch/lib/", "/cupy/", "/rmm/", "/jaxlib/", NULL};
    const char *end = strstr(path, "-packages/");
    if (end)
        return (size_t)(strchr(end, '/') - path) + 1;
    for (const char *const *framework = folders; *framework && !end; framework++)
        end = strstr(path, *framework);
    return end ? (size_t)(end - path) + 1 : 0;
}

static void follow_stack(const struct catalog *catalog, row_id stack, char ***folders)
{
    for (; stack; stack = catalog->stacks[stack].caller) {
        const struct frame *frame = &catalog->frames[catalog->stacks[stack].frame];
        const char *path = frame->module ? frame->module : frame->file;
        size_t length = path ? folder_length(path) : 0;
        bool wanted = length;
        FOR_EACH (folder, *folders)
            wanted = wanted && (strlen(*folder) != length || !text_starts(path, *folder));
        if (wanted)
            arrput(*folders, heap_format("%.*s", (int)length, path));
    }
}

void packages_record(struct writer *writer, const struct site *site)
{
    char **folders = NULL;
    follow_stack(writer_catalog(writer), site->native_stack, &folders);
    follow_stack(writer_catalog(writer), site->stack, &folders);
    FOR_EACH (folder, folders) {
        read_folder(writer, site->process, *folder);
        free(*folder);
    }
    arrfree(folders);
}
