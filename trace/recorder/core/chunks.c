#include "trace/recorder/core/chunks.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "lib/clock.h"
#include "lib/size.h"
#include "trace/model/ranks.h"
#include "trace/spool/records.h"

#ifndef MADV_POPULATE_WRITE
#define MADV_POPULATE_WRITE 23
#endif

static char root[PATH_MAX - 64];
static struct {
    char folder[PATH_MAX - 32];
    struct spool_header *_Atomic header;
    struct files {
        uint8_t *memory[SPOOL_MOST_CHUNKS];
        uint16_t count;
    } files[LOG_COUNT];
    bool broken;
} spool;

// Passing the limit on file sizes would raise SIGXFSZ in the program.
static bool may_write(size_t size)
{
    struct rlimit limit;
    errno = EFBIG;
    return getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur >= size;
}

// A closed pipe must not end the program for a message of ours.
static void say(const char *text)
{
    sigset_t quiet, mask;
    sigemptyset(&quiet);
    sigaddset(&quiet, SIGPIPE);
    sigaddset(&quiet, SIGXFSZ);
    pthread_sigmask(SIG_BLOCK, &quiet, &mask);
    if (write(STDERR_FILENO, text, strlen(text)) < 0 && (errno == EPIPE || errno == EFBIG))
        sigtimedwait(&quiet, NULL, &(struct timespec){0});
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
}

// -1 where it cannot be read.
static int open_owner(struct spool_owner *owner)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/" SPOOL_OWNER_FILE, root);
    int file = open(path, O_RDWR | O_CLOEXEC);
    if (file < 0 || read(file, owner, sizeof *owner) == sizeof *owner)
        return file;
    close(file);
    errno = ENODATA;
    return -1;
}

static bool tell_owner(int file, size_t offset, int32_t value)
{
    return may_write(sizeof(struct spool_owner)) && pwrite(file, &value, sizeof value, (off_t)offset) > 0;
}

// The collector is the one that speaks, so its own death is all that we have to tell.
static void notice_if_alone(void)
{
    struct spool_owner owner;
    int file = open_owner(&owner);
    if (file < 0)
        return;
    // The program may have closed its standard error, and opened a file of its own in its place.
    struct stat stream;
    if (!owner.said_alone && owner.exit_status < 0 && fstat(STDERR_FILENO, &stream) == 0 &&
        stream.st_dev == owner.stderr_device && stream.st_ino == owner.stderr_inode &&
        flock(file, LOCK_SH | LOCK_NB) == 0 &&
        tell_owner(file, offsetof(struct spool_owner, said_alone), 1)) {
        char text[PATH_MAX + 128];
        snprintf(
            text, sizeof text,
            "gpumem: warning: `gpumem record` has died. Events are kept in %s, and the next gpumem command "
            "recovers them\n",
            root);
        say(text);
    }
    close(file);
}

__attribute__((destructor)) static void notice_at_exit(void)
{
    if (spool.header)
        notice_if_alone();
}

static void *map_new_file(const char *name, size_t size)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", spool.folder, name);
    int file = may_write(size) ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (file < 0)
        return NULL;
    // Taking the space first turns a full disk into an error here, and not a SIGBUS later.
    int status;
    while ((status = posix_fallocate(file, 0, (off_t)size)) == EINTR)
        ;
    void *memory = status ? MAP_FAILED : mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    status = status ? status : errno;
    if (!spool.header)
        (void)flock(file, LOCK_SH | LOCK_NB);
    close(file);
    if (memory == MAP_FAILED)
        unlink(path);
    errno = status;
    return memory == MAP_FAILED ? NULL : memory;
}

static bool make_header(const struct spool_owner *owner)
{
    // Two hosts do not see the same bytes in a mapped file.
    struct process_identity own = process_identity_own();
    errno = EREMOTE;
    if (!process_identity_same_machine(&own, &owner->collector))
        return false;
    snprintf(spool.folder, sizeof spool.folder, "%s/%d-XXXXXX", root, own.pid);
    struct spool_header *header =
        mkdtemp(spool.folder) ? map_new_file(SPOOL_HEADER_FILE, sizeof *header) : NULL;
    if (!header)
        return false;
    header->process = own;
    header->parent_pid = getppid();
    header->rank = rank_of_process().rank;
    header->heeded_us = owner->seen_us;
    size_t length = process_identity_read("/proc/self/cmdline", header->command, sizeof header->command);
    for (size_t i = 0; i + 1 < length; i++)
        if (!header->command[i])
            header->command[i] = ' ';
    header->magic = SPOOL_MAGIC;
    spool.header = header;
    return true;
}

static void open_folder(void)
{
    struct spool_owner owner;
    int file = open_owner(&owner);
    spool.broken = file < 0 || !make_header(&owner);
    int cause = errno;
    bool untold =
        spool.broken && (file < 0 || !tell_owner(file, offsetof(struct spool_owner, trouble), cause));
    // It may have taken the number of a closed standard error.
    if (file >= 0)
        close(file);
    if (untold) {
        char text[PATH_MAX + 128];
        snprintf(text, sizeof text,
                 "gpumem: warning: process %d runs on unrecorded: cannot write to %s: %s\n", (int)getpid(),
                 root, strerror(cause));
        say(text);
    }
}

static bool is_heeded(void)
{
    return llabs(clock_now_us() - spool.header->heeded_us) < SPOOL_PATIENCE_US;
}

static bool is_committed(uint64_t chunk)
{
    return spool.header->committed / SPOOL_CHUNK_SIZE > chunk;
}

static bool await_commit(uint64_t chunk)
{
    while (!is_committed(chunk) && is_heeded()) {
        spool.header->waiting = true;
        nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
    }
    spool.header->waiting = false;
    return is_committed(chunk);
}

static bool add_file(enum spool_log log)
{
    struct files *files = &spool.files[log];
    char name[32];
    snprintf(name, sizeof name, "%s.%u", spool_log_name(log), files->count);
    errno = EOVERFLOW;
    uint8_t *memory = files->count < SPOOL_MOST_CHUNKS ? map_new_file(name, SPOOL_CHUNK_SIZE) : NULL;
    if (!memory)
        return false;
    // One call costs less than a fault for each page. Many processes never fill their first chunk.
    if (files->count)
        madvise(memory, SPOOL_CHUNK_SIZE, MADV_POPULATE_WRITE);
    files->memory[files->count++] = memory;
    return true;
}

// The latest chunks have a file each, so the one to use again is that of the oldest of them.
static uint8_t *find_file(enum spool_log log, uint64_t index)
{
    struct files *files = &spool.files[log];
    uint64_t oldest = index - files->count;
    bool reusable = log == LOG_EVENTS && files->count;
    if (reusable && index >= SPOOL_BACKLOG_CHUNKS)
        await_commit(index - SPOOL_BACKLOG_CHUNKS);
    if (!is_heeded())
        notice_if_alone();
    bool added = !(reusable && is_committed(oldest)) && add_file(log);
    int cause = errno;
    if (!added && !(reusable && await_commit(oldest))) {
        spool.header->trouble = cause;
        return NULL;
    }
    uint16_t *numbers = spool.header->files[log];
    numbers[index % SPOOL_MOST_CHUNKS] = added ? files->count - 1 : numbers[oldest % SPOOL_MOST_CHUNKS];
    return files->memory[numbers[index % SPOOL_MOST_CHUNKS]];
}

bool chunks_start(void)
{
    const char *path = getenv(SPOOL_VARIABLE);
    if (path)
        snprintf(root, sizeof root, "%s", path);
    return path;
}

// A thread that was cancelled in one of our system calls would keep the spool's lock for ever.
struct thread_state {
    int error, cancelling;
};

static struct thread_state enter(void)
{
    struct thread_state state = {errno};
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &state.cancelling);
    return state;
}

static void leave(struct thread_state state)
{
    pthread_setcancelstate(state.cancelling, NULL);
    errno = state.error;
}

struct spool_header *chunks_header(void)
{
    if (!spool.header && !spool.broken) {
        struct thread_state state = enter();
        open_folder();
        leave(state);
    }
    return spool.header;
}

uint8_t *chunks_next(enum spool_log log, uint64_t index)
{
    if (spool.broken)
        return NULL;
    struct thread_state state = enter();
    uint8_t *chunk = find_file(log, index);
    spool.broken = !chunk;
    leave(state);
    return chunk;
}

void chunks_abandon(void)
{
    for (int log = 0; log < LOG_COUNT; log++)
        while (spool.files[log].count)
            munmap(spool.files[log].memory[--spool.files[log].count], SPOOL_CHUNK_SIZE);
    if (spool.header)
        munmap(spool.header, sizeof *spool.header);
    spool.header = NULL;
    spool.broken = false;
}
