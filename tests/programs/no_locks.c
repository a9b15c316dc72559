// Preloaded, it stands in for a network file system that has no locks.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int fd, int operation)
{
    errno = ENOSYS;
    return -1;
}

int fcntl(int fd, int cmd, ...)
{
    if (cmd == F_GETLK || cmd == F_SETLK || cmd == F_SETLKW)
        return flock(fd, 0);
    va_list arguments;
    va_start(arguments, cmd);
    long argument = va_arg(arguments, long);
    va_end(arguments);
    return (int)syscall(SYS_fcntl, fd, cmd, argument);
}

int fcntl64(int fd, int cmd, ...) __attribute__((alias("fcntl")));
