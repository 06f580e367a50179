// Does an exactly known amount of GPU work, and then ends as its argument says:
// `return`, `reset`, `kill` or `fork`. The counts are repeated in checks.py.
#include <cuda_profiler_api.h>
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#define CHECK(call) \
    if (cudaError_t error = (call)) fprintf(stderr, "%s: %s\n", #call, cudaGetErrorString(error)), exit(1)

constexpr size_t MIB = 1 << 20;

__global__ void on_default(float *data) { data[threadIdx.x] += 1; }
__global__ void on_stream(float *data) { data[threadIdx.x] += 2; }
__global__ void graph_node(float *data) { data[threadIdx.x] += 3; }

// Lasts 50 ms by the GPU's own clock.
__global__ void spin() {
    unsigned long long start, now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
    do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    while (now - start < 50000000);
}

int main(int argc, char **argv) {
    std::string ending = argc > 1 ? argv[1] : "return";
    float *host, *device, *other;
    CHECK(cudaMallocHost(&host, MIB));
    CHECK(cudaMalloc(&device, MIB));
    CHECK(cudaMalloc(&other, MIB));
    cudaStream_t streams[4];
    for (auto &stream : streams) CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));

    for (int n = 0; n < 7; n++) CHECK(cudaMemset(device, 0, MIB));
    for (int n = 0; n < 10; n++) CHECK(cudaMemcpy(device, host, MIB, cudaMemcpyHostToDevice));
    for (int n = 0; n < 3; n++) CHECK(cudaMemcpy(other, device, MIB, cudaMemcpyDeviceToDevice));
    for (int n = 0; n < 100; n++) on_default<<<1, 32>>>(device);
    for (int n = 0; n < 5; n++) CHECK(cudaMemcpy(host, device, 4096, cudaMemcpyDeviceToHost));

    CHECK(cudaProfilerStart());
    nvtxRangePushA("streams");
    for (int n = 0; n < 200; n++) on_stream<<<1, 32, 0, streams[n % 4]>>>(device + 32 * (n % 4));
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
    CHECK(cudaProfilerStop());

    cudaGraph_t graph;
    cudaGraphExec_t executable;
    CHECK(cudaStreamBeginCapture(streams[0], cudaStreamCaptureModeGlobal));
    for (int n = 0; n < 3; n++) graph_node<<<1, 32, 0, streams[0]>>>(device);
    CHECK(cudaStreamEndCapture(streams[0], &graph));
    CHECK(cudaGraphInstantiateWithFlags(&executable, graph, 0));
    for (int n = 0; n < 20; n++) CHECK(cudaGraphLaunch(executable, streams[0]));
    CHECK(cudaDeviceSynchronize());

    for (int n = 0; n < 2; n++) spin<<<1, 1, 0, streams[n]>>>();
    CHECK(cudaDeviceSynchronize());
    CHECK(cudaFree(other));

    if (ending == "reset") CHECK(cudaDeviceReset());
    if (ending == "kill") sleep(1), raise(SIGKILL);
    if (ending == "fork") {
        if (fork() == 0) nvtxMarkA("child"), exit(0);
        wait(nullptr);
    }
    return 0;
}
