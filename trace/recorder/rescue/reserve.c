// The reserve is physical memory that is never mapped, so releasing it waits for nothing and breaks no
// capture. Its holder is whoever has bound the GPU's name as an abstract socket, which a kill cannot leave
// behind. To connect there is to ask for it.
#include "trace/recorder/rescue/reserve.h"

#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/size.h"
#include "lib/text.h"
#include "trace/model/rescues.h"
#include "trace/recorder/core/spool.h"
#include "trace/recorder/core/threads.h"
#include "trace/recorder/driver/meter.h"
#include "trace/recorder/gpus.h"

enum {
    PAGE = 2 * MIB,
    // Before it is taken again. This doubles each time, so that a job at the brink is soon left in peace.
    FIRST_PAUSE_US = 50000,
    MOST_DOUBLINGS = 14,
    LOOK_INTERVAL_US = 100000, // for room, or for the end of the process that holds it
    PATIENCE_S = 5,
};

static uint64_t wanted_bytes;

static struct reserve {
    atomic_bool held;
    int listener;
    CUmemGenericAllocationHandle memory;
    _Atomic int64_t pause_end_us;
    atomic_int gifts;
} reserves[MOST_GPUS];

// A child would keep the name bound, and answer nobody.
static void after_fork_in_child(void)
{
    for (struct reserve *reserve = reserves; reserve < reserves + MOST_GPUS; reserve++)
        if (atomic_exchange(&reserve->held, false))
            close(reserve->listener);
}

void reserve_start(uint64_t bytes)
{
    if (pthread_atfork(NULL, NULL, after_fork_in_child) == 0)
        wanted_bytes = round_up(bytes, PAGE);
}

uint64_t reserve_size(int device)
{
    return wanted_bytes == RESERVE_DEFAULT ? reserve_default(gpus_announce(device)) : wanted_bytes;
}

// `attach` is bind or connect. Gives -1 and errno where that fails.
static int open_socket(int device, __typeof__(bind) *attach)
{
    struct sockaddr_un address = {AF_UNIX};
    char *name = address.sun_path + 1;
    text_append(name, sizeof address.sun_path - 1, "gpumem-reserve-%u-%s", geteuid(),
                cuda_uuid(&gpus_driver, device).text);
    socklen_t length = (socklen_t)(name + strlen(name) - (char *)&address);
    int made = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (made < 0 || attach(made, (struct sockaddr *)&address, length) == 0)
        return made;
    int cause = errno;
    close(made);
    errno = cause;
    return -1;
}

static bool is_users(int connection)
{
    struct ucred peer;
    return getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

// Takes or releases the memory, on the record.
static bool hold(int device, uint64_t bytes)
{
    struct reserve *reserve = &reserves[device];
    CUmemAllocationProp place = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                 .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device}};
    meter_begin(device);
    CUstreamCaptureMode mode = gpus_relax();
    CUresult status = bytes ? gpus_driver.cuMemCreate(&reserve->memory, bytes, &place, 0)
                            : gpus_driver.cuMemRelease(reserve->memory);
    gpus_restore(mode);
    if (status == CUDA_SUCCESS)
        spool_event(
            &(struct spool_event){.record.type = EVENT_RESERVE, .device = (int16_t)device, .size = bytes},
            NULL, NULL);
    meter_end(device, (struct cause){.kind = KIND_PHYSICAL, .call = bytes ? "cuMemCreate" : "cuMemRelease"});
    return status == CUDA_SUCCESS;
}

static void pause_retaking(struct reserve *reserve)
{
    int gifts = reserve->gifts++;
    reserve->pause_end_us = clock_now_us() + ((int64_t)FIRST_PAUSE_US << MIN(gifts, MOST_DOUBLINGS));
}

// -1 where nobody can ask any more.
static int await_asker(int listener)
{
    for (;;) {
        int asker = (int)TEMP_FAILURE_RETRY(accept4(listener, NULL, NULL, SOCK_CLOEXEC));
        if (asker < 0 || is_users(asker))
            return asker;
        close(asker);
    }
}

static void *keep(void *argument)
{
    struct reserve *reserve = argument;
    recorder_busy = true;
    int device = (int)(reserve - reserves), listener = reserve->listener, asker = await_asker(listener);
    bool closed_by_program = asker < 0 && (errno == EBADF || errno == ENOTSOCK);
    hold(device, 0);
    pause_retaking(reserve);
    reserve->held = false;
    if (!closed_by_program)
        close(listener);
    if (asker >= 0) {
        uint64_t bytes = reserve_size(device);
        send(asker, &bytes, sizeof bytes, MSG_NOSIGNAL);
        close(asker);
    }
    return NULL;
}

// Null, or why there is no reserve. Those who ask meanwhile wait in the socket's queue.
static const char *take(int device)
{
    struct reserve *reserve = &reserves[device];
    int listener = open_socket(device, bind);
    if (listener < 0)
        return errno == EADDRINUSE ? NULL : "no socket can be made to share it through";
    reserve->listener = listener;
    reserve->held = true;
    bool taken = listen(listener, SOMAXCONN) == 0 && hold(device, reserve_size(device));
    if (taken && thread_start(keep, reserve))
        return NULL;
    if (taken)
        hold(device, 0);
    reserve->held = false;
    close(listener);
    return taken ? "no thread can be started to keep it" : "the driver did not give that much";
}

static bool is_wanted(int device)
{
    return !reserves[device].held && clock_now_us() >= reserves[device].pause_end_us && reserve_size(device);
}

void reserve_take(int device)
{
    const char *cause = is_wanted(device) ? take(device) : NULL;
    if (cause)
        spool_warn(false, "--rescue starts with no reserve of %s on GPU %d: %s",
                   size_text(reserve_size(device)).text, device, cause);
}

void reserve_retake(int device)
{
    if (!is_wanted(device))
        return;
    reserves[device].pause_end_us = clock_now_us() + LOOK_INTERVAL_US;
    uint64_t free_bytes = gpus_free_bytes(device);
    if (free_bytes != UNKNOWN_BYTES && free_bytes >= 2 * reserve_size(device))
        take(device);
}

struct reserve_gift reserve_ask(int device)
{
    struct reserve_gift gift = {.from_neighbour = !reserves[device].held};
    int holder = open_socket(device, connect);
    if (holder < 0)
        return gift;
    struct timeval patience = {.tv_sec = PATIENCE_S};
    if (!is_users(holder) || setsockopt(holder, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) != 0 ||
        TEMP_FAILURE_RETRY(recv(holder, &gift.bytes, sizeof gift.bytes, 0)) != sizeof gift.bytes)
        gift.bytes = 0;
    close(holder);
    if (gift.from_neighbour)
        pause_retaking(&reserves[device]);
    return gift;
}
