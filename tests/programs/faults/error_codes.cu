// Makes the fault that its argument names, and prints the error codes of the wait and of a later call.
#include <cassert>
#include <cstdio>
#include <cstring>
#include <cuda_runtime.h>

__constant__ int table[5];

__device__ __noinline__ int descend(int* data, int depth) {
  volatile int frame[16];
  frame[depth % 16] = depth;
  return depth == *data ? 0 : descend(data, depth + 1) * frame[depth % 16] + 1;
}

extern "C" __global__ void faulty(int which, int* data, int five) {
  __shared__ volatile int tile[5];
  volatile int frame[5];
  if (blockIdx.x != 1 || threadIdx.x != 3) return;
  int* own = nullptr;
  switch (which) {
    case 0: data[five] = 1; break;
    case 1: *data = 1; break;
    case 2: tile[five] = 1; break;
    case 3: frame[five] = 1; break;
    case 4: *data = table[five]; break;
    case 5: *(int*)((char*)data + five) = 1; break;
    case 6: own = (int*)malloc(20), free(own), *(volatile int*)own = 1; break;
    case 7: *data = descend(data, 1); break;
    case 8: __trap(); break;
    case 9: assert(five == 4); break;
  }
}

int main(int, char** arguments) {
  const char* names[] = {"global", "freed", "shared", "local", "constant",
                         "misaligned", "heap", "stack", "trap", "assert"};
  int which = 0, *data = nullptr;
  while (strcmp(names[which], arguments[1]) != 0) ++which;
  cudaMalloc((void**)&data, 5 * sizeof(int));
  if (which == 1) cudaFree(data);
  faulty<<<2, 32>>>(which, data, 5);
  int waited = cudaDeviceSynchronize();
  printf("%d %d\n", waited, cudaMalloc((void**)&data, 4));
  return 0;
}
