// The methods of CuPy's MemoryHook. CuPy calls four of them for every array, and written in Python they
// would take half as long as a small operation does.
#include <dlfcn.h>
#include <sys/types.h>

#include "lib/array.h"
#include "trace/recorder/entry.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/walks/schedule.h"

// All of these are in Python's stable interface.
static struct {
    void *(*new_function)(const void *definition, void *self, void *module);
    void *(*intern)(const char *text);
    int (*compare)(void *string, void *other);
    ssize_t (*tuple_size)(void *tuple);
    void *(*tuple_item)(void *tuple, ssize_t index);
    unsigned long long (*number)(void *integer);
    void *(*import)(const char *module);
    void *(*attribute)(void *object, void *name);
    void *(*call)(void *function, ...);
    void (*keep)(void *object), (*release)(void *object);
    void *none;
} python;

static struct {
    void *device_id, *size, *mem_size, *mem_ptr, *ptr, *get_current_stream;
} names;

// What the pool asked of the driver during this thread's request.
static _Thread_local uint64_t grown;

// CuPy passes every argument by keyword.
struct arguments {
    void *const *values;
    void *keywords;
};

static void *argument(struct arguments given, void *name)
{
    ssize_t count = given.keywords ? python.tuple_size(given.keywords) : 0;
    // Keywords are nearly always interned.
    for (ssize_t i = 0; i < count; i++)
        if (python.tuple_item(given.keywords, i) == name)
            return given.values[i];
    for (ssize_t i = 0; i < count; i++)
        if (python.compare(python.tuple_item(given.keywords, i), name) == 0)
            return given.values[i];
    return NULL;
}

static uint64_t number(struct arguments given, void *name)
{
    void *value = argument(given, name);
    return value ? python.number(value) : 0;
}

static struct pool_request request_of(struct arguments given)
{
    return (struct pool_request){.pool = FRAMEWORK_CUPY,
                                 .device = (int16_t)number(given, names.device_id),
                                 .address = number(given, names.mem_ptr)};
}

static void *none(void)
{
    python.keep(python.none);
    return python.none;
}

// False where Python has raised an exception.
static bool find_stream(void *device, uint64_t *handle)
{
    static void *current_stream;
    if (!current_stream) {
        void *module = python.import("cupy.cuda.stream");
        current_stream = module ? python.attribute(module, names.get_current_stream) : NULL;
        python.release(module);
    }
    void *stream = current_stream ? python.call(current_stream, device, NULL) : NULL;
    void *pointer = stream ? python.attribute(stream, names.ptr) : NULL;
    *handle = pointer ? python.number(pointer) : 0;
    python.release(stream);
    python.release(pointer);
    return pointer;
}

static void *serve(void *on_miss, void *const *values, ssize_t positional, void *keywords)
{
    pool_call = (struct pool_call){.pool = FRAMEWORK_CUPY, .stage = STAGE_SERVING};
    return none();
}

static void *grow(void *on_miss, void *const *values, ssize_t positional, void *keywords)
{
    grown = number((struct arguments){values + positional, keywords}, names.mem_size);
    pool_call = (struct pool_call){.pool = FRAMEWORK_CUPY, .stage = STAGE_GROWING};
    return none();
}

static void *record_request(void *on_miss, void *const *values, ssize_t positional, void *keywords)
{
    struct arguments given = {values + positional, keywords};
    struct pool_request request = request_of(given);
    request.size = number(given, names.size);
    void *device = argument(given, names.device_id);
    uint64_t growth = grown;
    grown = 0;
    pool_call.stage = STAGE_OUTSIDE;
    if (!find_stream(device, &request.stream))
        return NULL;
    void *result = growth || !request.address ? python.call(on_miss, device, NULL) : none();
    if (!result)
        return NULL;
    pool_record_request(request.address ? EVENT_ALLOCATE : EVENT_FAILURE, request);
    if (!request.address)
        walks_now(WALK_FAILURE);
    else if (growth)
        walks_notice_growth((int64_t)growth);
    return result;
}

static void *record_free(void *on_miss, void *const *values, ssize_t positional, void *keywords)
{
    pool_record_request(EVENT_COMPLETE, request_of((struct arguments){values + positional, keywords}));
    return none();
}

static void *ignore(void *on_miss, void *const *values, ssize_t positional, void *keywords)
{
    return none();
}

enum {
    FAST_WITH_KEYWORDS = 0x82
};

// Python's PyMethodDef.
static const struct method {
    const char *name;
    void *(*run)(void *self, void *const *values, ssize_t positional, void *keywords);
    int convention;
    const char *help;
} methods[] = {
    {"malloc_preprocess", serve, FAST_WITH_KEYWORDS, NULL},
    {"alloc_preprocess", grow, FAST_WITH_KEYWORDS, NULL},
    {"alloc_postprocess", serve, FAST_WITH_KEYWORDS, NULL},
    {"malloc_postprocess", record_request, FAST_WITH_KEYWORDS, NULL},
    {"free_preprocess", record_free, FAST_WITH_KEYWORDS, NULL},
    {"free_postprocess", ignore, FAST_WITH_KEYWORDS, NULL},
};

static void find_python(void)
{
    python.new_function = dlsym(RTLD_DEFAULT, "PyCFunction_NewEx");
    python.intern = dlsym(RTLD_DEFAULT, "PyUnicode_InternFromString");
    python.compare = dlsym(RTLD_DEFAULT, "PyUnicode_Compare");
    python.tuple_size = dlsym(RTLD_DEFAULT, "PyTuple_Size");
    python.tuple_item = dlsym(RTLD_DEFAULT, "PyTuple_GetItem");
    python.number = dlsym(RTLD_DEFAULT, "PyLong_AsUnsignedLongLongMask");
    python.import = dlsym(RTLD_DEFAULT, "PyImport_ImportModule");
    python.attribute = dlsym(RTLD_DEFAULT, "PyObject_GetAttr");
    python.call = dlsym(RTLD_DEFAULT, "PyObject_CallFunctionObjArgs");
    python.keep = dlsym(RTLD_DEFAULT, "Py_IncRef");
    python.release = dlsym(RTLD_DEFAULT, "Py_DecRef");
    python.none = dlsym(RTLD_DEFAULT, "_Py_NoneStruct");
    names.device_id = python.intern("device_id");
    names.size = python.intern("size");
    names.mem_size = python.intern("mem_size");
    names.mem_ptr = python.intern("mem_ptr");
    names.ptr = python.intern("ptr");
    names.get_current_stream = python.intern("get_current_stream");
}

// The hook's method of this index, as a Python function, or None after the last. `on_miss` is called with
// the device before a request that the cache could not serve is recorded.
EXPORTED void *gpumem_cupy_method(size_t index, void *on_miss)
{
    if (!python.none)
        find_python();
    return index < COUNT_OF(methods) ? python.new_function(&methods[index], on_miss, NULL) : none();
}
