/* Sets a process's wall clock back by as many seconds as the file TEST_CLOCK has bytes. */

#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec *time) {
    struct stat status;
    if (syscall(SYS_clock_gettime, clock, time)) return -1;
    if (clock == CLOCK_REALTIME && !stat(getenv("TEST_CLOCK"), &status))
        time->tv_sec -= status.st_size;
    return 0;
}
