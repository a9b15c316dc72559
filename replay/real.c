#include "replay/real.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

struct answer {
    bool given, succeeded;
    struct run_result result;
    struct gpu_state gpu;
    struct error error;
};

// A replay can fill a GPU, so one that we choose must be idle.
static bool find_idle_gpu(uint64_t needed, struct gpu_state *gpu, struct backend **backend,
                          struct error *error)
{
    int count;
    if (!backend_cuda_count(&count, error))
        return false;
    error_set(error, FAULT_MACHINE, "no GPU is idle");
    for (int ordinal = 0; ordinal < count; ordinal++) {
        if (!backend_cuda_open(ordinal, true, gpu, backend, error) || !*backend)
            continue;
        if (gpu->free_bytes >= needed)
            return true;
        error_set(error, FAULT_MACHINE, "the replay needs %s, and GPU %d has %s free", size_text(needed).text,
                  ordinal, size_text(gpu->free_bytes).text);
        (*backend)->close(*backend);
    }
    return false;
}

static bool run(const char *trace_path, const struct replay_options *options, enum placement placement,
                const struct replay *replay, struct answer *answer)
{
    struct error *error = &answer->error;
    struct backend *backend;
    struct trace *trace;
    if (options->device == DEVICE_AUTO
            ? !find_idle_gpu(replay->result.peak.reserved, &answer->gpu, &backend, error)
            : !backend_cuda_open(options->cuda_ordinal, false, &answer->gpu, &backend, error))
        return false;
    // An SQLite connection must not cross a fork.
    bool ok = trace_open(trace_path, &trace, error);
    if (ok) {
        ok = engine_run(trace, &replay->plan, backend, placement, false, &answer->result, error);
        trace_close(trace);
    }
    backend->close(backend);
    return ok;
}

static bool receive(pid_t child, const struct answer *answer, struct replay *replay, struct error *error)
{
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        ;
    if (!answer->given)
        return FAIL_MACHINE(error, "the replay on the GPU died (%s)",
                            WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited early");
    if (!answer->succeeded) {
        *error = answer->error;
        return false;
    }
    replay->result = answer->result;
    replay->on_gpu = true;
    memcpy(replay->gpu_name, answer->gpu.name, sizeof replay->gpu_name);
    return true;
}

bool real_replay(const char *trace_path, const struct replay_options *options, enum placement placement,
                 struct replay *replay, struct error *error)
{
    struct answer *answer =
        mmap(NULL, sizeof *answer, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (answer == MAP_FAILED)
        return FAIL_ERRNO(error, "cannot start the replay");
    pid_t child = fork();
    if (!child) {
        // An orphan would go on holding the GPU.
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        answer->succeeded = run(trace_path, options, placement, replay, answer);
        answer->given = true;
        _exit(0);
    }
    bool ok =
        child > 0 ? receive(child, answer, replay, error) : FAIL_ERRNO(error, "cannot start the replay");
    munmap(answer, sizeof *answer);
    return ok;
}
