#include "trace/collector/environment.h"

#include <inttypes.h>

#include <libgen.h>
#include <string.h>
#include <unistd.h>

#include "lib/containers.h"
#include "lib/files.h"
#include "lib/text.h"
#include "trace/recorder/audit/tls.h"
#include "trace/spool/injection.h"
#include "trace/spool/records.h"

static void put_first(char ***settings, const char *name, const char *value)
{
    const char *old = getenv(name);
    arrput(*settings, heap_format("%s=%s%s%s", name, value, old && *old ? ":" : "", old ? old : ""));
}

// These lists have no way to quote a colon, so a path with one is reached through a link in the spool.
static bool avoid_colon(const char *spool_path, char **path, struct error *error)
{
    if (!strchr(*path, ':'))
        return true;
    // The whole folder, since the audit library finds the recorder beside itself.
    char *link = heap_format("%s/installed", spool_path),
         *beyond = heap_format("%s/%s", link, path_name(*path));
    unlink(link);
    bool ok = !strchr(link, ':') && symlink(dirname(*path), link) == 0;
    if (!ok)
        error_set(
            error, FAULT_MACHINE,
            "the loader cannot take a path with a colon, such as %s: move gpumem, or give -o a local folder with no colon",
            *path);
    free(*path);
    free(link);
    *path = beyond;
    return ok;
}

static bool put_shipped_first(char ***settings, const char *name, const char *file, const char *spool_path,
                              struct error *error)
{
    char *path;
    if (!file_shipped(file, &path, error))
        return false;
    bool ok = avoid_colon(spool_path, &path, error);
    put_first(settings, name, path);
    free(path);
    return ok;
}

bool environment_for(const char *spool_path, struct recording_modes modes, char ***settings,
                     struct error *error)
{
    char *recorder;
    if (!file_shipped(RECORDER_FILE, &recorder, error))
        return false;
    arrput(*settings, heap_format("CUDA_INJECTION64_PATH=%s", recorder));
    arrput(*settings, heap_format("GPUMEM_RECORDER=%s", recorder));
    arrput(*settings, heap_format(SPOOL_VARIABLE "=%s", spool_path));
    if (!getenv("NVTX_INJECTION64_PATH"))
        arrput(*settings, heap_format("NVTX_INJECTION64_PATH=%s", recorder));
    free(recorder);
    if (modes.access)
        arrput(*settings, heap_copy(SPOOL_ACCESS_VARIABLE "=1"));
    if (modes.rescue)
        arrput(*settings, heap_format(SPOOL_RESCUE_VARIABLE "=%" PRIu64, modes.reserve));
    if (modes.no_labels)
        arrput(*settings, heap_copy(SPOOL_NO_LABELS_VARIABLE "=1"));
    for (enum framework_id id = 0; id < FRAMEWORK_COUNT; id++)
        if (modes.requests[id])
            arrput(*settings, heap_format("%s=1", frameworks[id].requests_variable));
    if (modes.sync)
        arrput(*settings, heap_copy(SPOOL_SYNC_VARIABLE "=1"));
    if (!put_shipped_first(settings, "PYTHONPATH", "shims", spool_path, error))
        return false;
    if (!text_equal(getenv("GPUMEM_AUDIT"), "0") &&
        !put_shipped_first(settings, "LD_AUDIT", "libgpumem-audit.so", spool_path, error))
        return false;
    // The recorder's own thread-local variables come out of this room too.
    char room[64] = "";
    text_append(room, sizeof room, "glibc.rtld.optional_static_tls=%d", TLS_ROOM);
    put_first(settings, "GLIBC_TUNABLES", room);
    arrput(*settings, NULL);
    return true;
}
