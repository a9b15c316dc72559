#include "trace/collector/packages.h"

#include <dirent.h>
#include <stdio.h>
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
    static const char *const folders[] = {"/torch/lib/",         "/cupy/", "/rmm/", "/jaxlib/",
                                          "/tensorflow/python/", NULL};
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
        size_t length = frame->installed_in ? strlen(frame->installed_in) : path ? folder_length(path) : 0;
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

// Each line of a RECORD starts with a file's path from the folder, and a comma.
static void read_record(struct installed_files *installed, const char *folder, const char *package)
{
    char *path = heap_format("%s%s/RECORD", folder, package), *line = NULL;
    FILE *record = fopen(path, "re");
    for (size_t size = 0; record && getline(&line, &size, record) > 0;) {
        char *file = heap_format("%s%.*s", folder, (int)strcspn(line, ","), line);
        if (text_ends(file, ".py") || text_has(path_name(file), ".so"))
            shput(installed->files, file, strlen(folder));
        free(file);
    }
    if (record)
        fclose(record);
    free(line);
    free(path);
}

static void read_records(struct installed_files *installed, const char *folder)
{
    if (shgeti(installed->folders, folder) >= 0)
        return;
    shput(installed->folders, folder, 0);
    struct dirent **entries;
    int count = scandir(folder, &entries, is_record, NULL);
    for (int i = 0; i < count; i++) {
        read_record(installed, folder, entries[i]->d_name);
        free(entries[i]);
    }
    if (count >= 0)
        free(entries);
}

void installed_files_mark(struct installed_files *installed, struct catalog *catalog, struct frame *frame)
{
    const char *path = frame->module ? frame->module : frame->file;
    if (!text_starts(path, "/") || text_has(path, "/site-packages/") || text_has(path, "/dist-packages/"))
        return;
    if (!installed->files) {
        sh_new_arena(installed->folders);
        sh_new_arena(installed->files);
    }
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        char *folder = heap_format("%.*s", (int)(slash + 1 - path), path);
        read_records(installed, folder);
        if (shget(installed->files, path) == strlen(folder))
            frame->installed_in = catalog_text(catalog, folder);
        free(folder);
    }
}

void installed_files_free(struct installed_files *installed)
{
    shfree(installed->folders);
    shfree(installed->files);
}
