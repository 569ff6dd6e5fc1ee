// What `warpsim doctor` compiles and runs. It has pinned memory, so that a shared mapping is tried too.
#include <cstdio>

__global__ void add_up(int* sum) { atomicAdd(sum, threadIdx.x); }

int main() {
  int* sum;
  if (cudaMallocHost(&sum, sizeof *sum) != cudaSuccess) return 1;
  *sum = 0;
  add_up<<<1, 64>>>(sum);
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  if (*sum != 64 * 63 / 2) std::fprintf(stderr, "the numbers below 64 came to %d\n", *sum);
  return *sum != 64 * 63 / 2;
}
