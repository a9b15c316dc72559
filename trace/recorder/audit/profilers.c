#include "trace/recorder/audit/profilers.h"

#include "lib/text.h"
#include "trace/recorder/driver/cupti_calls.h"

// None takes more, and all arguments are integers or pointers.
typedef int shared_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// The choice waits for the call, since a function can be looked up long before CUDA starts.
static shared_call *choose(const char *symbol, shared_call *original)
{
    shared_call *(*find)(const char *) = audit_recorder_symbol("gpumem_cupti_replacement");
    shared_call *replacement = find ? find(symbol) : NULL;
    return replacement ? replacement : original;
}

#define DEFINE(name, replacement)                                                                            \
    static shared_call *_Atomic original_##name;                                                             \
    static int call_##name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d)                               \
    {                                                                                                        \
        return choose(#name, original_##name)(a, b, c, d);                                                   \
    }
SHARED_CUPTI_CALLS(DEFINE)

#define BIND(name, replacement)                                                                              \
    if (text_equal(symbol, #name)) {                                                                         \
        original_##name = (shared_call *)function;                                                           \
        return (uintptr_t)call_##name;                                                                       \
    }

uintptr_t profilers_bind(const char *symbol, uintptr_t function)
{
    SHARED_CUPTI_CALLS(BIND)
    return function;
}
