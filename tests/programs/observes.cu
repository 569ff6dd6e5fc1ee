// Looks at the GPU's results in every way that a host can, between its kernels, and acts on what it sees.
#include <cstdio>

__device__ int* g_kept;

__global__ void step(int round, int* device, int* managed, int* pinned, int* registered) {
  if (round == 0) *(g_kept = (int*)malloc(sizeof(int))) = 1;
  *g_kept = *g_kept * 3 + *managed + *pinned + *registered;
  *device += *g_kept % 7;
  *managed += *device;
  *pinned ^= *g_kept;
  *registered += 1;
  printf("round %d has %d\n", round, *g_kept);
}

static void CUDART_CB stir(void* pinned) { *(int*)pinned += 5; }

int main() {
  alignas(256) static int own[1024];
  int *device, *managed, *pinned, *landing, *registered, seen;
  cudaStream_t stream;
  cudaEvent_t start, end;
  cudaStreamCreate(&stream);
  cudaEventCreate(&start);
  cudaEventCreate(&end);
  cudaMalloc(&device, sizeof(int));
  cudaMemset(device, 0, sizeof(int));
  cudaMallocManaged(&managed, sizeof(int));
  cudaMallocHost(&pinned, sizeof(int));
  cudaMallocHost(&landing, sizeof(int));
  cudaHostRegister(own, sizeof own, cudaHostRegisterMapped);
  cudaHostGetDevicePointer(&registered, own, 0);
  *managed = 2;
  *pinned = 3;
  for (int round = 0; round < 6; round++) {
    cudaEventRecord(start, stream);
    step<<<1, 1, 0, stream>>>(round, device, managed, pinned, registered);
    cudaMemcpyAsync(landing, device, sizeof(int), cudaMemcpyDeviceToHost, stream);
    if (round == 2) cudaLaunchHostFunc(stream, stir, pinned);
    cudaEventRecord(end, stream);
    int polls = 0;
    if (round % 2) while (cudaEventQuery(end) == cudaErrorNotReady) polls++;
    cudaMemcpy(&seen, device, sizeof seen, cudaMemcpyDeviceToHost);
    float milliseconds;
    cudaEventElapsedTime(&milliseconds, start, end);
    printf("%d %d %d %d %d, %d polls, %.6f ms\n", seen, *landing, *managed, *pinned, own[0], polls, milliseconds);
    *managed += seen;
    own[0] *= 2;
  }
  return cudaGetLastError();
}
