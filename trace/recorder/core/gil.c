#include "trace/recorder/core/gil.h"

#include <dlfcn.h>

static struct {
    void *(*running_thread)(void), *(*own_thread)(void);
    void *(*release)(void);
    void (*retake)(void *released);
    int (*enter)(void);
    void (*leave)(int entered);
} python;

bool gil_find(void)
{
    void *since_3_13 = dlsym(RTLD_DEFAULT, "PyThreadState_GetUnchecked");
    python.running_thread = since_3_13 ? since_3_13 : dlsym(RTLD_DEFAULT, "_PyThreadState_UncheckedGet");
    python.own_thread = dlsym(RTLD_DEFAULT, "PyGILState_GetThisThreadState");
    python.release = dlsym(RTLD_DEFAULT, "PyEval_SaveThread");
    python.retake = dlsym(RTLD_DEFAULT, "PyEval_RestoreThread");
    python.enter = dlsym(RTLD_DEFAULT, "PyGILState_Ensure");
    python.leave = dlsym(RTLD_DEFAULT, "PyGILState_Release");
    return python.running_thread && python.own_thread && python.release && python.retake && python.enter &&
           python.leave;
}

// PyGILState_Check always says yes, once there has been a second interpreter.
bool gil_is_held(void)
{
    void *running = python.running_thread();
    return running && running == python.own_thread();
}

void *gil_release(void)
{
    return python.release();
}

void gil_retake(void *released)
{
    python.retake(released);
}

int gil_enter(void)
{
    return python.enter();
}

void gil_leave(int entered)
{
    python.leave(entered);
}
