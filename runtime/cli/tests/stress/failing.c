// Makes one thread of a Rust program panic, with no help from it. Once there is a file called
// fail-NAME, the thread of that name gets one impossible answer from the C library.

#define _GNU_SOURCE
#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is_due(void) {
    char path[32] = "fail-";
    prctl(PR_GET_NAME, path + 5);
    return unlink(path) == 0;
}

int clock_gettime(clockid_t clock, struct timespec* time) {
    if (!is_due()) return syscall(SYS_clock_gettime, clock, time);
    errno = EINVAL;
    return -1;
}

ssize_t write(int file, const void* bytes, size_t count) {
    return is_due() ? (ssize_t)count + 1 : syscall(SYS_write, file, bytes, count);
}
