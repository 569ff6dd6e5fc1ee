// Forks before its first CUDA call. The child uses CUDA, and then the parent does.
#include <sys/wait.h>
#include <unistd.h>

#include "common.cuh"

__device__ int total = 40;

__global__ void add(int amount) { total += amount; }

int after_adding(int amount) {
  add<<<1, 1>>>(amount);
  int result = 0;
  CUDA(cudaMemcpyFromSymbol(&result, total, sizeof result));
  return result;
}

int main() {
  if (fork() == 0) return after_adding(1);
  int status = 0;
  wait(&status);
  REQUIRE(WEXITSTATUS(status) == 41, "the child exited with %d", WEXITSTATUS(status));
  REQUIRE(after_adding(2) == 42, "the parent does not have a variable of its own");
  return pass();
}
