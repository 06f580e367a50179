/* Load for the collector: `benchmark records|ranges COUNT`. Prints the CPU time of the whole
 * process, so the writer thread, the kernel's share of writing and the shim all count. */
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

void fake_flood(uint64_t launches);

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static double resident_mib(void) {
    long pages = 0;
    FILE *file = fopen("/proc/self/statm", "r");
    if (fscanf(file, "%*d %ld", &pages) != 1) abort();
    fclose(file);
    return pages * (sysconf(_SC_PAGESIZE) / 1048576.0);
}

int main(int argc, char **argv) {
    int is_records = !strcmp(argv[1], "records");
    uint64_t count = atoll(argv[2]);
    if (is_records) ((int (*)(void))dlsym(dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_NOW), "InitializeInjection"))();
    nvtxMarkA("start");

    double start_s = seconds(CLOCK_PROCESS_CPUTIME_ID), thread_start_s = seconds(CLOCK_THREAD_CPUTIME_ID);
    printf("  resident MiB after each tenth:");
    for (int tenth = 0; tenth < 10; tenth++) {
        if (is_records) fake_flood(count / 20);
        for (uint64_t index = 0; !is_records && index < count / 10; index++) nvtxRangePushA("aten::addmm"), nvtxRangePop();
        printf(" %.1f", resident_mib());
    }
    double thread_s = seconds(CLOCK_THREAD_CPUTIME_ID) - thread_start_s;
    sleep(1);
    double all_s = seconds(CLOCK_PROCESS_CPUTIME_ID) - start_s;
    printf("\n  %.0f ns each on the program's thread, %.0f ns in all: %.1f million a second per core\n",
           thread_s / count * 1e9, all_s / count * 1e9, count / all_s / 1e6);
    return 0;
}
