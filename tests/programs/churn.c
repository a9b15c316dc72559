// Makes requests as fast as it can, through the entry point that the shims use.
//
//     churn THREADS REQUESTS [fork | exit | EVENTS_A_SECOND [LEAKED_BYTES]]
//
// A thread's Nth request is for N bytes, and is freed a few requests later. The file `finished` holds how
// many requests have returned, whenever the program dies. LEAKED_BYTES are lost every thousand requests.
#include <cuda.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "lib/clock.h"
#include "trace/spool/records.h"

enum {
    MOST_THREADS = 64,
    LIVE = 8,
    DRIVER_CALL_EVERY = 1024,
    EVENTS_A_REQUEST = 3,
    FORKS = 20,
};

static void (*pool_event)(int pool, int type, int device, uint64_t address, uint64_t size, uint64_t stream);
static CUcontext context;
static _Atomic uint64_t *finished;
static _Atomic uint64_t workers;
static uint64_t requests, rate, leaked;
static int64_t started_us;

static void require(bool ok, const char *what)
{
    if (!ok) {
        perror(what);
        _exit(1);
    }
}

static void call_driver(void)
{
    CUdeviceptr address;
    require(cuMemAlloc(&address, 4096) == CUDA_SUCCESS && cuMemFree(address) == CUDA_SUCCESS, "cuMemAlloc");
    require(!leaked || cuMemAlloc(&address, leaked) == CUDA_SUCCESS, "leak");
    int64_t early_us =
        rate ? started_us + (int64_t)(*finished * EVENTS_A_REQUEST * 1000000 / rate) - clock_now_us() : 0;
    if (early_us > 0)
        usleep((useconds_t)early_us);
}

static void *work(void *unused)
{
    uint64_t base = ++workers << 40;
    cuCtxSetCurrent(context);
    for (uint64_t n = 1; n <= requests; n++) {
        uint64_t address = base + (n % LIVE << 32);
        if (n > LIVE) {
            pool_event(FRAMEWORK_CUPY, EVENT_FREE, 0, address, n - LIVE, 0);
            pool_event(FRAMEWORK_CUPY, EVENT_COMPLETE, 0, address, n - LIVE, 0);
        }
        pool_event(FRAMEWORK_CUPY, EVENT_ALLOCATE, 0, address, n, 0);
        ++*finished;
        if (n % DRIVER_CALL_EVERY == 0)
            call_driver();
    }
    return NULL;
}

// Each child frees something, as a data loader's does. Unwinding there would need locks of the parent's
// threads.
static void fork_children(void)
{
    for (int i = 0, status; i < FORKS; i++) {
        if (!fork()) {
            pool_event(FRAMEWORK_CUPY, EVENT_FREE, 0, 1, 1, 0);
            _exit(0);
        }
        require(wait(&status) > 0 && !status, "child");
    }
}

static void start(void)
{
    int file = open("finished", O_RDWR | O_CREAT | O_TRUNC, 0600);
    require(file >= 0 && ftruncate(file, sizeof *finished) == 0, "finished");
    finished = mmap(NULL, sizeof *finished, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(finished != MAP_FAILED && close(file) == 0, "mmap");
    require(cuInit(0) == CUDA_SUCCESS && cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS, "cuInit");
    pool_event = dlsym(dlopen(getenv("GPUMEM_RECORDER"), RTLD_NOW), "gpumem_pool_event");
    require(pool_event, "not recorded");
    started_us = clock_now_us();
}

int main(int count, char **arguments)
{
    require(count >= 3, "usage");
    long threads = strtol(arguments[1], NULL, 10);
    const char *way = count > 3 ? arguments[3] : "";
    require(threads <= MOST_THREADS, "usage");
    requests = strtoull(arguments[2], NULL, 10);
    rate = strtoull(way, NULL, 10);
    leaked = count > 4 ? strtoull(arguments[4], NULL, 10) : 0;
    start();
    pthread_t ids[MOST_THREADS];
    for (int i = 0; i < threads; i++)
        require(pthread_create(&ids[i], NULL, work, NULL) == 0, "pthread_create");
    if (!strcmp(way, "fork"))
        fork_children();
    while (!strcmp(way, "exit") && *finished < 2 * (uint64_t)DRIVER_CALL_EVERY)
        usleep(100);
    for (int i = 0; strcmp(way, "exit") != 0 && i < threads; i++)
        pthread_join(ids[i], NULL);
    printf("ran on for %lld us\n", (long long)(clock_now_us() - started_us));
    return 0;
}
