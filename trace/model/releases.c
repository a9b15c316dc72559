#include "trace/model/releases.h"

#include <fnmatch.h>

#include "lib/containers.h"
#include "lib/size.h"
#include "lib/text.h"

// A build for one CUDA has that in its name: cupy_cuda13x, rmm_cu13.
static bool is_build_of(const char *name, const char *package)
{
    const char *ending = text_starts(name, package) ? name + strlen(package) : "";
    return !fnmatch("_cu[0-9]*", ending, 0) || !fnmatch("_cuda[0-9]*", ending, 0);
}

const char *release_text(const struct catalog *catalog, row_id process, enum framework_id framework)
{
    const char *package = frameworks[framework].package;
    const char *version = package ? catalog_fact(catalog, process, FACT_PACKAGE, package) : NULL;
    const row_id *ids = package && !version ? catalog_facts_of(catalog, process) : NULL;
    FOR_EACH (id, ids)
        if (text_equal(catalog->facts[*id].kind, FACT_PACKAGE) &&
            is_build_of(catalog->facts[*id].name, package))
            return catalog->facts[*id].value;
    return version;
}

long release_number(const struct catalog *catalog, row_id process, enum framework_id framework)
{
    const char *version = release_text(catalog, process, framework);
    char *end;
    unsigned long major = version ? strtoul(version, &end, 10) : 0;
    return version && *end == '.' ? (long)(100 * MIN(major, 9999) + MIN(strtoul(end + 1, NULL, 10), 99)) : 0;
}
