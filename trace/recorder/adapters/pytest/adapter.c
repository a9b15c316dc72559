// Makes a phase of each test. A process records none until it starts CUDA, so tests that need no GPU leave
// nothing in the trace.
#include <pthread.h>
#include <stdio.h>

#include "trace/model/test_phases.h"
#include "trace/recorder/adapters/table.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/entry.h"

// Above the ids of NVTX's ranges.
#define FIRST_RANGE (UINT64_C(1) << 62)

enum {
    DEEPEST = 8
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool cuda_started;
static int depth;
static char names[DEEPEST][SPOOL_LONGEST_TEXT];

static void record(enum event_type type, int level, enum test_phase status)
{
    if (cuda_started && level < DEEPEST)
        spool_event(&(struct spool_event){.record.type = type,
                                          .device = SPOOL_NO_DEVICE,
                                          .address = FIRST_RANGE + (uint64_t)level,
                                          .status = status},
                    NULL, type == EVENT_PHASE_BEGIN ? names[level] : NULL);
}

EXPORTED void gpumem_test_begin(const char *name)
{
    pthread_mutex_lock(&lock);
    if (depth < DEEPEST)
        snprintf(names[depth], sizeof names[depth], "%s", name);
    record(EVENT_PHASE_BEGIN, depth++, PHASE_OF_TEST);
    pthread_mutex_unlock(&lock);
}

EXPORTED void gpumem_test_end(enum test_phase status)
{
    pthread_mutex_lock(&lock);
    record(EVENT_PHASE_END, --depth, status);
    pthread_mutex_unlock(&lock);
}

static void on_cuda_start(void)
{
    pthread_mutex_lock(&lock);
    cuda_started = true;
    for (int level = 0; level < depth; level++)
        record(EVENT_PHASE_BEGIN, level, PHASE_OF_TEST);
    pthread_mutex_unlock(&lock);
}

const struct adapter pytest_adapter = {.on_cuda_start = on_cuda_start};
