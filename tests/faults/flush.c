/* Hands every flush to the test's disk, which answers 0, an errno, or DIE. See disk.py. */

#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#define DIE 255

int fsync(int file) {
    struct stat status;
    if (fstat(file, &status)) return -1;
    uint64_t inode = status.st_ino;
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    strncpy(address.sun_path + 1, getenv("TEST_DISK"), sizeof address.sun_path - 2);
    socklen_t length = sizeof address.sun_family + 1 + strlen(address.sun_path + 1);

    unsigned char answer = EIO;
    int disk = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (!connect(disk, (struct sockaddr *)&address, length) &&
        send(disk, &inode, sizeof inode, MSG_NOSIGNAL) == sizeof inode)
        while (recv(disk, &answer, 1, 0) < 0 && errno == EINTR) continue;
    close(disk);
    if (answer == DIE) raise(SIGKILL);
    errno = answer;
    return answer ? -1 : 0;
}

int fdatasync(int file) { return fsync(file); }

/* Writing the same bytes again changes nothing that the disk can see, so it is told. */
ssize_t pwrite64(int file, const void *bytes, size_t length, off64_t start) {
    struct stat status;
    ssize_t written = syscall(SYS_pwrite64, file, bytes, length, start);
    if (written > 0 && !fstat(file, &status)) {
        uint64_t note[] = {status.st_ino, start, written};
        int notes = open(getenv("TEST_WRITES"), O_WRONLY | O_APPEND | O_CLOEXEC);
        if (write(notes, note, sizeof note) != sizeof note) abort();
        close(notes);
    }
    return written;
}
