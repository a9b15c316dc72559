// Wraps the requests and frees of CuPy's MemoryPool. A MemoryHook would see them too, but CuPy's way to a
// hook takes three times as long as the request does.
#include <dlfcn.h>
#include <stdatomic.h>
#include <sys/types.h>

#include "trace/recorder/entry.h"
#include "trace/recorder/pools.h"
#include "trace/recorder/walks/schedule.h"

// All of these are in Python's stable interface.
static struct {
    void *(*new_method)(void *type, const void *definition);
    void *(*intern)(const char *text);
    unsigned long long (*number)(void *integer);
    ssize_t (*index)(void *integer, void *overflow);
    ssize_t (*tuple_size)(void *tuple);
    void *(*attribute)(void *object, void *name);
    void *(*call)(void *function, ...);
    void (*release)(void *object);
    void (*take_error)(void **type, void **value, void **traceback);
    void (*put_error)(void *type, void *value, void *traceback);
} python;

static struct {
    void *malloc, *free, *current_stream;
    void *on_miss; // takes the pool, and gives its device
    void (*destroy)(void *memory);
    void *ptr, *device_id;
    atomic_bool exiting;
} cupy;

// What the pool has taken from the driver on this thread.
static _Thread_local uint64_t grown;

struct raised {
    void *type, *value, *traceback;
};

// Nothing may be asked of Python while an exception is on its way.
static struct raised set_aside(void)
{
    struct raised raised;
    python.take_error(&raised.type, &raised.value, &raised.traceback);
    return raised;
}

// This also drops any exception that the recorder caused since.
static void put_back(struct raised raised)
{
    python.put_error(raised.type, raised.value, raised.traceback);
}

static uint64_t take_number(void *integer)
{
    uint64_t number = integer ? python.number(integer) : 0;
    python.release(integer);
    return number;
}

static uint64_t number_in(void *object, void *name)
{
    return object ? take_number(python.attribute(object, name)) : 0;
}

// `pointer` is null where the request failed.
static void record_request(void *pool, void *size, void *pointer, uint64_t growth)
{
    ssize_t bytes = size ? python.index(size, NULL) : 0;
    if (bytes <= 0)
        return;
    void *device = pointer && !growth ? python.attribute(pointer, cupy.device_id)
                                      : python.call(cupy.on_miss, pool, NULL);
    if (!device)
        return;
    void *stream = python.call(cupy.current_stream, device, NULL);
    struct pool_request request = {.pool = FRAMEWORK_CUPY,
                                   .device = (int16_t)take_number(device),
                                   .address = number_in(pointer, cupy.ptr),
                                   .size = (uint64_t)bytes,
                                   .stream = number_in(stream, cupy.ptr)};
    python.release(stream);
    pool_record_request(pointer ? EVENT_ALLOCATE : EVENT_FAILURE, request);
    if (!pointer)
        walks_now(WALK_FAILURE);
    else if (growth)
        walks_notice_growth((int64_t)growth);
}

static void on_segment(int16_t device, uint64_t size)
{
    grown += size;
}

static void *on_malloc(void *pool, void *const *arguments, ssize_t positional, void *keywords)
{
    void *size = positional + (keywords ? python.tuple_size(keywords) : 0) == 1 ? arguments[0] : NULL;
    struct pool_call outer = pool_call;
    uint64_t before = grown;
    pool_call = (struct pool_call){.pool = FRAMEWORK_CUPY, .stage = STAGE_GROWING, .on_segment = on_segment};
    void *pointer = python.call(cupy.malloc, pool, size, NULL);
    pool_call = outer;
    struct raised raised = set_aside();
    record_request(pool, size, pointer, grown - before);
    put_back(raised);
    return pointer;
}

static void record_free(void *memory)
{
    struct raised raised = set_aside();
    struct pool_request request = {.pool = FRAMEWORK_CUPY,
                                   .device = (int16_t)number_in(memory, cupy.device_id),
                                   .address = number_in(memory, cupy.ptr)};
    if (request.address)
        pool_record_request(EVENT_COMPLETE, request);
    put_back(raised);
}

static void *on_free(void *memory, void *unused)
{
    record_free(memory);
    return python.call(cupy.free, memory, NULL);
}

static void on_destroy(void *memory)
{
    if (!cupy.exiting)
        record_free(memory);
    cupy.destroy(memory);
}

enum {
    NO_ARGUMENTS = 0x04,
    FAST_WITH_KEYWORDS = 0x82,
};

// Python's PyMethodDef.
static const struct method {
    const char *name;
    void *run;
    int convention;
    const char *help;
} malloc_method = {"malloc", on_malloc, FAST_WITH_KEYWORDS}, free_method = {"free", on_free, NO_ARGUMENTS};

static void find_python(void)
{
    python.new_method = dlsym(RTLD_DEFAULT, "PyDescr_NewMethod");
    python.intern = dlsym(RTLD_DEFAULT, "PyUnicode_InternFromString");
    python.number = dlsym(RTLD_DEFAULT, "PyLong_AsUnsignedLongLongMask");
    python.index = dlsym(RTLD_DEFAULT, "PyNumber_AsSsize_t");
    python.tuple_size = dlsym(RTLD_DEFAULT, "PyTuple_Size");
    python.attribute = dlsym(RTLD_DEFAULT, "PyObject_GetAttr");
    python.call = dlsym(RTLD_DEFAULT, "PyObject_CallFunctionObjArgs");
    python.release = dlsym(RTLD_DEFAULT, "Py_DecRef");
    python.take_error = dlsym(RTLD_DEFAULT, "PyErr_Fetch");
    python.put_error = dlsym(RTLD_DEFAULT, "PyErr_Restore");
    cupy.ptr = python.intern("ptr");
    cupy.device_id = python.intern("device_id");
}

// These two give the methods to put in place of the plain ones. The caller keeps their arguments alive.
EXPORTED void *gpumem_cupy_malloc(void *pool_type, void *plain, void *get_current_stream, void *on_miss)
{
    find_python();
    cupy.malloc = plain;
    cupy.current_stream = get_current_stream;
    cupy.on_miss = on_miss;
    return python.new_method(pool_type, &malloc_method);
}

EXPORTED void *gpumem_cupy_free(void *memory_type, void *plain)
{
    cupy.free = plain;
    return python.new_method(memory_type, &free_method);
}

EXPORTED void gpumem_cupy_watch_destructor(void (**destructor)(void *memory))
{
    cupy.destroy = *destructor;
    *destructor = on_destroy;
}

// From now on, CuPy gives nothing back to its pool.
EXPORTED void gpumem_cupy_exiting(void)
{
    cupy.exiting = true;
}
