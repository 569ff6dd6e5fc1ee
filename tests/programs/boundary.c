// A CUDA program that needs no toolkit, and takes the steps that its arguments name. A child that `fork` makes takes
// those up to `parent`, and its parent those after it.
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "registration.h"

static const char kPtx[] =
    ".version 7.0\n.target sm_70\n.address_size 64\n"
    ".extern .func (.param .b32 count) vprintf(.param .b64 format, .param .b64 values);\n"
    ".global .b8 greeting[7] = {104, 101, 108, 108, 111, 10, 0};\n"
    ".visible .entry count(.param .u64 word) {\n"
    "  .reg .b64 %a; ld.param.u64 %a, [word]; red.add.u32 [%a], 1; ret;\n"
    "}\n"
    ".visible .entry spin(.param .u64 word) {\n"
    "  .reg .b64 %a; .reg .b32 %v; .reg .pred %p; ld.param.u64 %a, [word];\n"
    "  again: ld.volatile.u32 %v, [%a]; setp.ne.u32 %p, %v, 1000; @%p bra again; ret;\n"
    "}\n"
    ".visible .entry greet(.param .u64 word) {\n"
    "  .reg .b64 %a; .param .b64 format; .param .b64 values; .param .b32 count;\n"
    "  cvta.global.u64 %a, greeting; st.param.b64 [format], %a; st.param.b64 [values], 0;\n"
    "  call (count), vprintf, (format, values); ret;\n"
    "}\n";

// Their addresses stand for their host stubs.
static const char* const kKernels[] = {"count", "spin", "greet"};
enum { kKernelCount = sizeof kKernels / sizeof *kKernels };

static void* word;

static void check(int error) {
  if (error) printf("error %d\n", error);
}

static void launch(const void* stub) {
  if (!word) check(cudaMallocHost(&word, sizeof(int)));
  void* arguments[] = {&word};
  check(cudaLaunchKernel(stub, (dim3){1, 1, 1}, (dim3){1, 1, 1}, arguments, 0, NULL));
}

static void take(const char* step) {
  for (int i = 0; i < kKernelCount; i++) {
    if (!strcmp(step, kKernels[i])) return launch(&kKernels[i]);
  }
  if (!strcmp(step, "sync")) {
    int error = cudaDeviceSynchronize();
    error ? check(error) : (void)printf("counted %d\n", word ? *(int*)word : 0);
  } else if (!strcmp(step, "ready")) {
    printf("ready %d %d\n", getpid(), getppid());
  } else if (!strcmp(step, "compute")) {
    for (volatile int busy = 1; busy;) {}
  } else if (!strcmp(step, "sleep")) {
    for (;;) pause();
  } else if (!strcmp(step, "read")) {
    while (getchar() != EOF) {}
  } else if (!strcmp(step, "crash")) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    *(volatile int*)0 = 0;
  } else if (!strcmp(step, "bad_copy")) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    cudaMemcpy(word, (void*)8, sizeof(int), kToDevice);
  } else if (!strcmp(step, "deaf")) {
    signal(SIGTERM, SIG_IGN);
  } else if (!strcmp(step, "detach")) {
    setsid();
  } else if (!strcmp(step, "wait")) {
    wait(NULL);
  } else if (!strcmp(step, "parent")) {
    exit(0);
  } else {
    exit(atoi(step));
  }
}

int main(int count, char** steps) {
  setlinebuf(stdout);
  void* image = register_ptx(kPtx, sizeof kPtx);
  for (int i = 0; i < kKernelCount; i++) __cudaRegisterFunction(image, &kKernels[i], kKernels[i], kKernels[i]);
  while (*++steps) {
    if (strcmp(*steps, "fork")) {
      take(*steps);
    } else if (fork()) {
      while (strcmp(*steps, "parent")) steps++;
    }
  }
}
