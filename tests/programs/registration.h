// Does by hand what nvcc's generated code does, for programs that are built with no toolkit.
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef struct { unsigned x, y, z; } dim3;

// Weak, so that the program links with no runtime. The simulator's is there when it runs.
#define RUNTIME __attribute__((weak))
RUNTIME void* __cudaRegisterFatBinary(void* wrapper);
RUNTIME void __cudaRegisterFunction(void* image, const void* stub, const char* device_function, const char* name);
RUNTIME int cudaMalloc(void** pointer, size_t bytes);
RUNTIME int cudaMallocHost(void** pointer, size_t bytes);
RUNTIME int cudaMemcpy(void* to, const void* from, size_t bytes, int kind);
RUNTIME int cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, void* stream);
RUNTIME int cudaDeviceSynchronize(void);

enum { kToDevice = 1, kToHost = 2, kEntryHeaderBytes = 64, kMostPtxBytes = 1 << 16 };

static void* register_ptx(const char* ptx, size_t bytes) {
  static struct {
    uint32_t magic;
    uint16_t version, header_bytes;
    uint64_t body_bytes;
    uint16_t kind, entry_version;
    uint32_t entry_header_bytes;
    uint64_t ptx_bytes;
    uint32_t unused[3], architecture, rest[8];
    char ptx[kMostPtxBytes];
  } fat_binary = {0xba55ed50, 1, 16, .kind = 1, .entry_header_bytes = kEntryHeaderBytes, .architecture = 70};
  static struct { uint32_t magic, version; void *container, *objects; } wrapper = {0x466243b1, 1, &fat_binary, NULL};
  memcpy(fat_binary.ptx, ptx, bytes);
  fat_binary.ptx_bytes = bytes;
  fat_binary.body_bytes = kEntryHeaderBytes + bytes;
  return __cudaRegisterFatBinary(&wrapper);
}
