/* Preloaded into llama-server: each step of the model lasts the milliseconds that $PACE_FILE holds. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { NAP_MS = 10 };

static long wanted_ms(void) {
    long ms = 0;
    FILE *file = fopen(getenv("PACE_FILE"), "r");
    if (file) {
        if (fscanf(file, "%ld", &ms) != 1) ms = 0;
        fclose(file);
    }
    return ms;
}

int ggml_backend_sched_graph_compute_async(void *scheduler, void *graph) {
    int (*compute)(void *, void *) = dlsym(RTLD_NEXT, __func__);
    for (long waited = 0; waited < wanted_ms(); waited += NAP_MS) usleep(NAP_MS * 1000);
    return compute(scheduler, graph);
}
