/* Preloaded. Copies each file that is flushed into the folder $SYNCED, under its inode's number, so that a power cut
   can be played by putting those copies back. A hard link keeps the number from being given to another file. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int descriptor) {
    const char *folder = getenv("SYNCED");
    char source[64], copy[4096], scratch[4200];
    struct stat file;
    ssize_t sent;
    if (!folder || fstat(descriptor, &file) || !S_ISREG(file.st_mode)) return syscall(SYS_fsync, descriptor);
    snprintf(source, sizeof source, "/proc/self/fd/%d", descriptor);
    snprintf(copy, sizeof copy, "%s/%lu", folder, (unsigned long)file.st_ino);
    snprintf(scratch, sizeof scratch, "%s.link", copy);
    linkat(AT_FDCWD, source, AT_FDCWD, scratch, AT_SYMLINK_FOLLOW);
    snprintf(scratch, sizeof scratch, "%s.%ld", copy, syscall(SYS_gettid));
    /* Closing a second descriptor would drop SQLite's locks, so one is opened only for a file that cannot be read. */
    int from = (fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_WRONLY ? open(source, O_RDONLY) : descriptor;
    int to = open(scratch, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    off_t done = 0;
    while ((sent = sendfile(to, from, &done, 1 << 30)) > 0) continue;
    close(to);
    if (from != descriptor) close(from);
    return sent < 0 ? -1 : rename(scratch, copy);
}

int fdatasync(int descriptor) { return fsync(descriptor); }
