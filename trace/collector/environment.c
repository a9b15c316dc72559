#include "trace/collector/environment.h"

#include <inttypes.h>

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

static bool put_shipped_first(char ***settings, const char *name, const char *file, struct error *error)
{
    char *path;
    if (!file_shipped(file, &path, error))
        return false;
    put_first(settings, name, path);
    free(path);
    return true;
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
    if (!put_shipped_first(settings, "PYTHONPATH", "shims", error))
        return false;
    if (!text_equal(getenv("GPUMEM_AUDIT"), "0") &&
        !put_shipped_first(settings, "LD_AUDIT", "libgpumem-audit.so", error))
        return false;
    // The recorder's own thread-local variables come out of this room too.
    char room[64] = "";
    text_append(room, sizeof room, "glibc.rtld.optional_static_tls=%d", TLS_ROOM);
    put_first(settings, "GLIBC_TUNABLES", room);
    arrput(*settings, NULL);
    return true;
}
