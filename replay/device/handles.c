#include "replay/device/handles.h"

#include <dlfcn.h>
#include <glob.h>
#include <string.h>

#include "lib/containers.h"

static void *open_matching(const char *folder, const char *pattern, const char *soname)
{
    if (!folder || *folder != '/')
        return NULL;
    char *path = heap_format("%s/%s/%s", folder, pattern, soname);
    glob_t found;
    void *library = NULL;
    if (glob(path, 0, NULL, &found) == 0) {
        library = dlopen(found.gl_pathv[0], RTLD_LAZY | RTLD_LOCAL);
        globfree(&found);
    }
    free(path);
    return library;
}

// NVIDIA's wheels in the active Python environment come first, as the likeliest to be what was recorded.
static void *open_library(const char *soname)
{
    void *library = NULL;
    char *folders = heap_copy(getenv("PATH"));
    for (char *rest = folders; rest && !library;)
        library = open_matching(strsep(&rest, ":"), "../lib/python3*/site-packages/nvidia/*/lib", soname);
    free(folders);
    if (!library)
        library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    const char *roots[] = {getenv("CUDA_HOME"), getenv("CONDA_PREFIX"), "/usr/local/cuda"};
    for (size_t i = 0; i < COUNT_OF(roots) && !library; i++)
        library = open_matching(roots[i], "lib*", soname);
    return library;
}

bool real_creator_find(const char *name, const char *entry, struct real_creator *real)
{
    static struct {
        const struct library *key;
        void *value;
    } * opened;
    const struct library *library = library_named(name);
    const struct creator *creator = library ? library_creator(library, entry) : NULL;
    if (!creator || !creator->simple)
        return false;
    if (hmgeti(opened, library) < 0) {
        void *found = NULL;
        for (const char *const *soname = library->sonames; *soname && !found; soname++)
            found = open_library(*soname);
        hmput(opened, library, found);
    }
    void *loaded = hmget(opened, library);
    real->create = loaded ? dlsym(loaded, creator->symbol) : NULL;
    real->destroy = loaded ? dlsym(loaded, library->destroyers[creator - library->creators]) : NULL;
    return real->create && real->destroy;
}
