#include "trace/recorder/rescue/repeat.h"

#include <dlfcn.h>

#include "lib/array.h"

// Applies F to each of up to eleven names, with commas between.
#define EACH_1(F, a) F(a)
#define EACH_2(F, a, ...) F(a), EACH_1(F, __VA_ARGS__)
#define EACH_3(F, a, ...) F(a), EACH_2(F, __VA_ARGS__)
#define EACH_4(F, a, ...) F(a), EACH_3(F, __VA_ARGS__)
#define EACH_5(F, a, ...) F(a), EACH_4(F, __VA_ARGS__)
#define EACH_6(F, a, ...) F(a), EACH_5(F, __VA_ARGS__)
#define EACH_7(F, a, ...) F(a), EACH_6(F, __VA_ARGS__)
#define EACH_8(F, a, ...) F(a), EACH_7(F, __VA_ARGS__)
#define EACH_9(F, a, ...) F(a), EACH_8(F, __VA_ARGS__)
#define EACH_10(F, a, ...) F(a), EACH_9(F, __VA_ARGS__)
#define EACH_11(F, a, ...) F(a), EACH_10(F, __VA_ARGS__)
#define TWELFTH(a, b, c, d, e, f, g, h, i, j, k, twelfth, ...) twelfth
#define EACH(F, ...)                                                                                         \
    TWELFTH(__VA_ARGS__, EACH_11, EACH_10, EACH_9, EACH_8, EACH_7, EACH_6, EACH_5, EACH_4, EACH_3, EACH_2,   \
            EACH_1, )                                                                                        \
    (F, __VA_ARGS__)

// <cuda.h> declares only the newest version of a call, so the signature comes from CUPTI's parameters. It
// also turns names into versioned ones, so each is pasted at once.
#define VALUE(member) given->member
#define TYPE(member) __typeof__(given->member)
#define DEFINE(repeater, parameters, ...)                                                                    \
    static CUresult repeater(void *function, const void *untyped)                                            \
    {                                                                                                        \
        const parameters *given = untyped;                                                                   \
        return ((CUresult(*)(EACH(TYPE, __VA_ARGS__)))function)(EACH(VALUE, __VA_ARGS__));                   \
    }
#define REPEAT(name, ...) DEFINE(repeat_##name, name##_params, __VA_ARGS__)
#define ON_STREAM(name, ...) DEFINE(repeat_##name, name##_ptsz_params, __VA_ARGS__)
#define ON_DEFAULT(name, ...) DEFINE(repeat_##name, name##_ptds_params, __VA_ARGS__)
#include "trace/model/repeatable_calls.inc"
#undef REPEAT
#undef ON_STREAM
#undef ON_DEFAULT

#define REPEAT(name, ...) [CUPTI_DRIVER_TRACE_CBID_##name] = {#name, repeat_##name},
#define ON_STREAM(name, ...)                                                                                 \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {#name, repeat_##name},                                               \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptsz] = {#name "_ptsz", repeat_##name},
#define ON_DEFAULT(name, ...)                                                                                \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {#name, repeat_##name},                                               \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptds] = {#name "_ptds", repeat_##name},

static struct repeatable {
    const char *symbol;
    CUresult (*repeat)(void *function, const void *parameters);
    void *function;
} calls[] = {
#include "trace/model/repeatable_calls.inc"
};

// At a failure, another thread may hold the loader's lock and be waiting for this one.
void repeat_start(void *driver)
{
    for (struct repeatable *call = calls; call < calls + COUNT_OF(calls); call++)
        if (call->symbol)
            call->function = dlsym(driver, call->symbol);
}

bool repeat_is_safe(CUpti_CallbackId id)
{
    return id < COUNT_OF(calls) && calls[id].function;
}

CUresult repeat_call(CUpti_CallbackId id, const void *parameters)
{
    return calls[id].repeat(calls[id].function, parameters);
}
