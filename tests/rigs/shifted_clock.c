/* Preloaded, it moves the wall clock by the seconds in the file that $SHIFTED_CLOCK names. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static long shift(void) {
    char text[32] = "";
    const char *path = getenv("SHIFTED_CLOCK");
    int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0) return 0;
    long size = read(file, text, sizeof text - 1);
    close(file);
    return size > 0 ? atol(text) : 0;
}

int clock_gettime(clockid_t clock, struct timespec *now) {
    int status = syscall(SYS_clock_gettime, clock, now);
    if (status == 0 && clock == CLOCK_REALTIME) now->tv_sec += shift();
    return status;
}

/* A wait until a time of day ends when the moved clock reaches it, as when the kernel's clock is set. */
int sem_timedwait(sem_t *semaphore, const struct timespec *until) {
    int (*real_wait)(sem_t *, const struct timespec *) = dlsym(RTLD_NEXT, "sem_timedwait");
    for (;;) {
        struct timespec now;
        syscall(SYS_clock_gettime, CLOCK_REALTIME, &now);
        double left = until->tv_sec - shift() - now.tv_sec + (until->tv_nsec - now.tv_nsec) / 1e9;
        long nanoseconds = now.tv_nsec + (left > 0.1 ? 0.1 : left > 0 ? left : 0) * 1e9;
        struct timespec slice = {now.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
        if (real_wait(semaphore, &slice) == 0) return 0;
        if (errno != ETIMEDOUT || left <= 0.1) return -1;
    }
}

#ifdef WALL_CLOCK_WAITS
/* Makes any Python wait as conda's does, which is built without this call. */
int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *until) {
    struct timespec now, wall;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, &wall);
    long nanoseconds = wall.tv_nsec + until->tv_nsec - now.tv_nsec + 1000000000;
    struct timespec end = {wall.tv_sec + until->tv_sec - now.tv_sec - 1 + nanoseconds / 1000000000, nanoseconds % 1000000000};
    return sem_timedwait(semaphore, &end);
}
#endif
