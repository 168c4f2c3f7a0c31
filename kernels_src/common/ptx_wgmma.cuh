// These are the matrix instructions of a warpgroup, which is four warps. Only sm_90a has them. They run in
// the background, and all four warps must call each of them.
#pragma once

#include "common/ptx.cuh"

namespace kiln::ptx {

/// Orders this thread's earlier uses of registers before the products that follow (`wgmma.fence`).
__device__ inline void begin_products() {
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
}

__device__ inline void close_product_group() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

/// Waits until no more than the `Pending` latest groups of products are still running.
template <int Pending>
__device__ inline void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(Pending) : "memory");
}

/// Stops the compiler from moving a use of `value` past this point, in either direction.
__device__ inline void pin(float& value) {
  asm volatile("" : "+f"(value) : : "memory");
}

__device__ inline void pin(unsigned& value) {
  asm volatile("" : "+r"(value) : : "memory");
}

// An instruction names each of its registers, and inline assembly has no loops, so these macros spell out the
// lists for each number of columns.
#define KILN_NAMES_16 "%0, %1, %2, %3, %4, %5, %6, %7"
#define KILN_NAMES_32 KILN_NAMES_16 ", %8, %9, %10, %11, %12, %13, %14, %15"
#define KILN_NAMES_48 KILN_NAMES_32 ", %16, %17, %18, %19, %20, %21, %22, %23"
#define KILN_NAMES_64 KILN_NAMES_48 ", %24, %25, %26, %27, %28, %29, %30, %31"
#define KILN_NAMES_80 KILN_NAMES_64 ", %32, %33, %34, %35, %36, %37, %38, %39"
#define KILN_NAMES_96 KILN_NAMES_80 ", %40, %41, %42, %43, %44, %45, %46, %47"
#define KILN_NAMES_112 KILN_NAMES_96 ", %48, %49, %50, %51, %52, %53, %54, %55"
#define KILN_NAMES_128 KILN_NAMES_112 ", %56, %57, %58, %59, %60, %61, %62, %63"
#define KILN_NAMES_144 KILN_NAMES_128 ", %64, %65, %66, %67, %68, %69, %70, %71"
#define KILN_NAMES_160 KILN_NAMES_144 ", %72, %73, %74, %75, %76, %77, %78, %79"
#define KILN_NAMES_176 KILN_NAMES_160 ", %80, %81, %82, %83, %84, %85, %86, %87"
#define KILN_NAMES_192 KILN_NAMES_176 ", %88, %89, %90, %91, %92, %93, %94, %95"
#define KILN_NAMES_208 KILN_NAMES_192 ", %96, %97, %98, %99, %100, %101, %102, %103"
#define KILN_NAMES_224 KILN_NAMES_208 ", %104, %105, %106, %107, %108, %109, %110, %111"
#define KILN_NAMES_240 KILN_NAMES_224 ", %112, %113, %114, %115, %116, %117, %118, %119"
#define KILN_NAMES_256 KILN_NAMES_240 ", %120, %121, %122, %123, %124, %125, %126, %127"

#define KILN_EIGHT_SUMS(i)                                                                           \
  "+f"(sums[i]), "+f"(sums[(i) + 1]), "+f"(sums[(i) + 2]), "+f"(sums[(i) + 3]), "+f"(sums[(i) + 4]), \
      "+f"(sums[(i) + 5]), "+f"(sums[(i) + 6]), "+f"(sums[(i) + 7])
#define KILN_SUMS_16 KILN_EIGHT_SUMS(0)
#define KILN_SUMS_32 KILN_SUMS_16, KILN_EIGHT_SUMS(8)
#define KILN_SUMS_48 KILN_SUMS_32, KILN_EIGHT_SUMS(16)
#define KILN_SUMS_64 KILN_SUMS_48, KILN_EIGHT_SUMS(24)
#define KILN_SUMS_80 KILN_SUMS_64, KILN_EIGHT_SUMS(32)
#define KILN_SUMS_96 KILN_SUMS_80, KILN_EIGHT_SUMS(40)
#define KILN_SUMS_112 KILN_SUMS_96, KILN_EIGHT_SUMS(48)
#define KILN_SUMS_128 KILN_SUMS_112, KILN_EIGHT_SUMS(56)
#define KILN_SUMS_144 KILN_SUMS_128, KILN_EIGHT_SUMS(64)
#define KILN_SUMS_160 KILN_SUMS_144, KILN_EIGHT_SUMS(72)
#define KILN_SUMS_176 KILN_SUMS_160, KILN_EIGHT_SUMS(80)
#define KILN_SUMS_192 KILN_SUMS_176, KILN_EIGHT_SUMS(88)
#define KILN_SUMS_208 KILN_SUMS_192, KILN_EIGHT_SUMS(96)
#define KILN_SUMS_224 KILN_SUMS_208, KILN_EIGHT_SUMS(104)
#define KILN_SUMS_240 KILN_SUMS_224, KILN_EIGHT_SUMS(112)
#define KILN_SUMS_256 KILN_SUMS_240, KILN_EIGHT_SUMS(120)

#define KILN_WGMMA(cols, type, a_names, b_name, adds_name, flag_names, ...)                              \
  asm volatile("{ .reg .pred adds; setp.ne.b32 adds, " adds_name                                         \
               ", 0; "                                                                                   \
               "wgmma.mma_async.sync.aligned.m64n" #cols "k16.f32." type "." type " {" KILN_NAMES_##cols \
               "}, " a_names ", " b_name ", adds, 1, 1, " flag_names "; }"                               \
               : KILN_SUMS_##cols                                                                        \
               : __VA_ARGS__)

#define KILN_WGMMA_TYPE(cols, type, i0, i1, i2, i3, i4, i5, i6)                                              \
  if constexpr (sizeof(A) == sizeof b) {                                                                     \
    KILN_WGMMA(cols, type, "%" #i0, "%" #i1, "%" #i2, "%" #i3 ", %" #i4, "l"(a), "l"(b), "r"(adds),          \
               "n"(int{TransposesA}), "n"(int{TransposesB}));                                                \
  } else {                                                                                                   \
    KILN_WGMMA(cols, type, "{%" #i0 ", %" #i1 ", %" #i2 ", %" #i3 "}", "%" #i4, "%" #i5, "%" #i6, "r"(a[0]), \
               "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b), "r"(adds), "n"(int{TransposesB}));                   \
  }

#define KILN_WGMMA_WIDTH(cols, ...)            \
  if constexpr (Cols == (cols) && IsBf16) {    \
    KILN_WGMMA_TYPE(cols, "bf16", __VA_ARGS__) \
  } else if constexpr (Cols == (cols)) {       \
    KILN_WGMMA_TYPE(cols, "f16", __VA_ARGS__)  \
  }

/// Starts the product of a 64 x 16 and a 16 x `Cols` tile. It is added to `sums` if `adds` is not 0, and
/// otherwise replaces them. Each warp has 16 of the rows, laid out as for `multiply_tiles`.
///
/// `b` is the descriptor of a tile in shared memory, and `a` is a descriptor or four words. Neither the sums
/// nor those words may be touched until `await_products` has covered the product.
template <bool IsBf16, int Cols, bool TransposesA, bool TransposesB, class A>
__device__ inline void start_product(float (&sums)[Cols / 2], const A& a, unsigned long long b, int adds) {
  static_assert(Cols % 16 == 0 && Cols <= 256);

  // Each line has a number of columns, and the numbers of the operands that follow its sums.
  // NOLINTBEGIN(bugprone-branch-clone): the instructions differ
  KILN_WGMMA_WIDTH(16, 8, 9, 10, 11, 12, 13, 14)
  KILN_WGMMA_WIDTH(32, 16, 17, 18, 19, 20, 21, 22)
  KILN_WGMMA_WIDTH(48, 24, 25, 26, 27, 28, 29, 30)
  KILN_WGMMA_WIDTH(64, 32, 33, 34, 35, 36, 37, 38)
  KILN_WGMMA_WIDTH(80, 40, 41, 42, 43, 44, 45, 46)
  KILN_WGMMA_WIDTH(96, 48, 49, 50, 51, 52, 53, 54)
  KILN_WGMMA_WIDTH(112, 56, 57, 58, 59, 60, 61, 62)
  KILN_WGMMA_WIDTH(128, 64, 65, 66, 67, 68, 69, 70)
  KILN_WGMMA_WIDTH(144, 72, 73, 74, 75, 76, 77, 78)
  KILN_WGMMA_WIDTH(160, 80, 81, 82, 83, 84, 85, 86)
  KILN_WGMMA_WIDTH(176, 88, 89, 90, 91, 92, 93, 94)
  KILN_WGMMA_WIDTH(192, 96, 97, 98, 99, 100, 101, 102)
  KILN_WGMMA_WIDTH(208, 104, 105, 106, 107, 108, 109, 110)
  KILN_WGMMA_WIDTH(224, 112, 113, 114, 115, 116, 117, 118)
  KILN_WGMMA_WIDTH(240, 120, 121, 122, 123, 124, 125, 126)
  KILN_WGMMA_WIDTH(256, 128, 129, 130, 131, 132, 133, 134)
  // NOLINTEND(bugprone-branch-clone)
}

}  // namespace kiln::ptx
