// What nvcc declares in every source, without an include.
#pragma once

#include "climits.cuh"
#include "cmath.cuh"
#include "cstdio.cuh"
#include "cstring.cuh"
#include "extensions.cuh"
#include "host_compiler.cuh"

// From CUDA 13 on, NVRTC declares these two only for relocatable code, although they need no library.
#define cudaGridDependencySynchronize __kiln_await_earlier_grids
#define cudaTriggerProgrammaticLaunchCompletion __kiln_let_later_grids_start

__device__ inline void __kiln_await_earlier_grids() {
  asm volatile("griddepcontrol.wait;" ::: "memory");
}

__device__ inline void __kiln_let_later_grids_start() {
  asm volatile("griddepcontrol.launch_dependents;");
}
