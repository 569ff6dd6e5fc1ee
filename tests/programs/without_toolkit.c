// Registers the PTX file that its argument names, and launches saxpy, with no toolkit. With a second argument it has
// pinned memory too, and makes no call after the launch until its input ends.
#include "registration.h"

static const char stub;

int main(int argc, char** argv) {
  FILE* file = argc >= 2 ? fopen(argv[1], "r") : NULL;
  if (!file) return 2;
  static char ptx[kMostPtxBytes];
  __cudaRegisterFunction(register_ptx(ptx, fread(ptx, 1, sizeof ptx, file)), &stub, "saxpy", "saxpy");

  float a = 2, values[4] = {1, 2, 3, 4};
  void *x = NULL, *y = NULL, *pinned = NULL, *arguments[] = {&a, &x, &y};
  int failed = cudaMalloc(&x, sizeof values) || cudaMalloc(&y, sizeof values) ||
               cudaMemcpy(x, values, sizeof values, kToDevice) || cudaMemcpy(y, values, sizeof values, kToDevice) ||
               cudaLaunchKernel(&stub, (dim3){2, 1, 1}, (dim3){2, 1, 1}, arguments, 0, NULL) ||
               (argc > 2 && (cudaMallocHost(&pinned, 1) || getchar() != EOF)) ||
               cudaMemcpy(values, y, sizeof values, kToHost);
  printf("%g %g %g %g\n", values[0], values[1], values[2], values[3]);
  return failed;
}
