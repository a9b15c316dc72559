#include "replay/plugin.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>

#include "lib/text.h"
#include "replay/strategy/pluggable.h"

bool plugin_is_path(const char *name)
{
    return text_has(name, "/") || text_ends(name, ".so") || text_has(name, ".so.");
}

static const char *missing_member(const struct gpumem_strategy *strategy)
{
    return !strategy->name       ? "name"
           : !strategy->create   ? "create"
           : !strategy->destroy  ? "destroy"
           : !strategy->allocate ? "allocate"
           : !strategy->free     ? "free"
                                 : NULL;
}

bool plugin_load(const char *path, const struct gpumem_strategy **strategy, struct error *error)
{
    // Given a bare name, dlopen would search the system's folders and not this one.
    char whole[PATH_MAX];
    if (!realpath(path, whole))
        return FAIL_ERRNO(error, "cannot load the plug-in %s", path);
    void *library = dlopen(whole, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return FAIL(error, "cannot load the plug-in %s: %s", path, dlerror());
    *strategy = dlsym(library, "gpumem_plugin");
    if (!*strategy)
        *strategy = pluggable_adopt(library, path_name(path));
    uint32_t version = (*strategy)->version;
    if (!version)
        return FAIL(error, "the plug-in %s has no version: set it to GPUMEM_PLUGIN_VERSION", path);
    if (version > GPUMEM_PLUGIN_VERSION)
        return FAIL(
            error,
            "the plug-in %s is for version %u of the interface, and this gpumem has version %d: rebuild it, or update gpumem",
            path, version, GPUMEM_PLUGIN_VERSION);
    const char *missing = missing_member(*strategy);
    return !missing || FAIL(error, "the plug-in %s has no '%s', which every strategy needs", path, missing);
}
