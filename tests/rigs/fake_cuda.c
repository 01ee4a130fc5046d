/* A simulated libcuda.so.1, with the calls of sources/gpu/cuda_load.py. It shows its work on the first card of
 * the simulated NVML, by putting lines before the rest of that one's control file. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static unsigned long long queued;
static char rest[1 << 14];

static void show(int busy) {
    const char *path = getenv("FAKE_NVML_CONTROL");
    char partial[4096];
    if (!*rest) { FILE *in = fopen(path, "r"); rest[fread(rest, 1, sizeof rest - 1, in)] = 0; fclose(in); }
    snprintf(partial, sizeof partial, "%s.cuda", path);
    FILE *out = fopen(partial, "w");
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    fprintf(out, "since=%lld\n", now.tv_sec * 1000000LL + now.tv_nsec / 1000);
    fprintf(out, "util=%s\nprocs=0:%d:700\n%s", busy ? "100" : "0", getpid(), rest);
    fclose(out);
    rename(partial, path);
}
int cuDeviceGetUuid(unsigned char *out) { memcpy(out, "\xfa\x4e\0\0\0\0\x40\0\x80\0\0\0\0\0\0\0", 16); return 0; }
int cuLaunchKernel(void *kernel, int a, int b, int c, int d, int e, int f, int shared, void *stream, void **parameters) {
    queued += *(unsigned long long *)parameters[0];
    return 0;
}
int cuCtxSynchronize(void) {
    show(queued > 0);
    nanosleep(&(struct timespec){queued / 1000000000, queued % 1000000000}, NULL);
    queued = 0;
    show(0);
    return 0;
}
#define DONE(name) int name(void) { return 0; }
DONE(cuInit) DONE(cuDeviceGet) DONE(cuDevicePrimaryCtxRetain) DONE(cuCtxSetCurrent) DONE(cuModuleLoadData)
DONE(cuModuleGetFunction) DONE(cuMemAlloc_v2) DONE(cuMemsetD8_v2)
