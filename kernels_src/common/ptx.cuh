// This file and the others whose names start with ptx hold all inline PTX of the shipped kernels. The rest is
// plain CUDA C++ on top of their functions.
#pragma once

namespace kiln::ptx {

/// Widens the f16 in the low half of `bits`.
__device__ inline float widen_f16(unsigned bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(static_cast<unsigned short>(bits)));
  return value;
}

/// Rounds two floats to the nearest f16 and packs them into a word.
__device__ inline unsigned narrow_f16(float low, float high) {
  unsigned word;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
#else
  asm("{ .reg .b16 a, b; cvt.rn.f16.f32 a, %1; cvt.rn.f16.f32 b, %2; mov.b32 %0, {a, b}; }"
      : "=r"(word)
      : "f"(low), "f"(high));
#endif
  return word;
}

/// Rounds two floats to the nearest bf16 and packs them into a word.
__device__ inline unsigned narrow_bf16(float low, float high) {
#if __CUDA_ARCH__ >= 800
  unsigned word;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(word) : "f"(low), "f"(high));
  return word;
#else
  // Turing has no such instruction. This gives the same bits, the canonical NaN included.
  const auto round = [](float value) {
    const unsigned bits = __float_as_uint(value);
    return isnan(value) ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  };
  return round(low) | (round(high) << 16);
#endif
}

// The next three functions return the special-function unit's own results. They are good to about 2^-22, and
// flush subnormals to zero.

__device__ inline float exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Returns the square root to within 2^-23, of subnormals too, with none of the branches of `sqrtf`.
__device__ inline float square_root(float x) {
  asm("sqrt.approx.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline char* dynamic_shared_memory() {
  extern __shared__ __align__(16) char bytes[];
  return bytes;
}

/// Returns the dynamic shared memory at a multiple of 1,024 bytes, as swizzled tiles need.
__device__ inline char* aligned_shared_memory() {
  extern __shared__ __align__(1024) char aligned_bytes[];
  return aligned_bytes;
}

/// Returns the 32-bit address by which instructions know a place in shared memory.
__device__ inline unsigned shared_address(const void* shared) {
  return static_cast<unsigned>(__cvta_generic_to_shared(shared));
}

// Asynchronous copies (`cp.async`) run in the background. A thread closes its copies into groups, and waits
// until no more than its `Pending` latest groups are still running. Below sm_80 they are plain copies.

/// Starts to copy an aligned 4, 8 or 16 `Bytes` to shared memory, of which it reads only the first `wanted`.
template <int Bytes>
__device__ inline void copy_to_shared(void* shared, const void* global, unsigned wanted = Bytes) {
#if __CUDA_ARCH__ >= 800
  const unsigned to = shared_address(shared);
  if constexpr (Bytes == 16) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :
                 : "r"(to), "l"(global), "r"(wanted)
                 : "memory");
  } else {
    asm volatile("cp.async.ca.shared.global [%0], [%1], %2, %3;"
                 :
                 : "r"(to), "l"(global), "n"(Bytes), "r"(wanted)
                 : "memory");
  }
#else
  memcpy(__builtin_assume_aligned(shared, Bytes), __builtin_assume_aligned(global, Bytes), wanted);
#endif
}

/// Starts to copy an aligned 16 bytes to shared memory if `exists`, and else to write zeros there.
__device__ inline void copy_or_zero(void* shared, const void* global, bool exists) {
#if __CUDA_ARCH__ >= 800
  copy_to_shared<16>(shared, global, exists ? 16 : 0);
#else
  *static_cast<uint4*>(shared) = exists ? *static_cast<const uint4*>(global) : uint4();
#endif
}

__device__ inline void close_copy_group() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

template <int Pending>
__device__ inline void await_copies() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(Pending) : "memory");
#endif
}

/// Waits until the previous kernel in the stream has finished. Every kernel calls this before it touches
/// global memory, because programmatic dependent launch lets it start early, which hides the time between the
/// two. For the same reason no kernel uses `__ldg` or `__restrict__`: the compiler may move such loads ahead
/// of the wait.
///
/// On sm_90 it then lets the next kernel start, if that one was launched to start early too. Doing so only
/// after the wait means that the next kernel overlaps this one alone, unless `start_next_kernel` came first.
/// Later GPUs skip that step, because there the matmuls of cuBLAS 13.1 to 13.6 read an alpha and beta in
/// device memory before they wait, and so would miss what this kernel writes.
__device__ inline void await_previous_kernel() {
#if __CUDA_ARCH__ >= 1000
  asm volatile("griddepcontrol.wait;" ::: "memory");
#elif __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Lets the next kernel start even before the previous one has finished. A kernel may call this ahead of
/// `await_previous_kernel` only where its documentation says so, or where the previous kernel is its own
/// operation's and writes nothing that another reads.
__device__ inline void start_next_kernel() {
#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1000
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

/// Starts to bring the line at `address` into the L2 cache. That changes no value, so it may come before
/// `await_previous_kernel`.
__device__ inline void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" : : "l"(address));
}

/// Stores four words at an aligned address in global memory. The optimiser splits some plain stores of a
/// vector into four, which this one cannot be.
__device__ inline void store_four(void* global, const unsigned* words) {
  asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(__cvta_generic_to_global(global)), "r"(words[0]), "r"(words[1]), "r"(words[2]),
                 "r"(words[3])
               : "memory");
}

/// Returns the larger float, or NaN if either is.
__device__ inline float max_or_nan(float a, float b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return b > a || isnan(b) ? b : a;
#endif
}

/// Adds four floats to aligned global memory, each atomically.
__device__ inline void add_four(float* sums, const float* terms) {
#if __CUDA_ARCH__ >= 900 && __CUDACC_VER_MAJOR__ * 100 + __CUDACC_VER_MINOR__ >= 1201
  asm volatile("red.global.add.v4.f32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(sums), "f"(terms[0]), "f"(terms[1]), "f"(terms[2]), "f"(terms[3])
               : "memory");
#else
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    atomicAdd(sums + i, terms[i]);
  }
#endif
}

/// Waits until a counter in global memory has `value`. What its writer did before is then visible.
__device__ inline void await_value(const int* counter, int value) {
  int seen;
  do {  // NOLINT(bugprone-infinite-loop): the instruction writes `seen`
    asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(seen) : "l"(counter) : "memory");
  } while (seen != value);
}

/// Sets a counter for `await_value`, after all that this thread has written or has synchronised with.
__device__ inline void publish_value(int* counter, int value) {
  asm volatile("st.release.gpu.global.b32 [%0], %1;" : : "l"(counter), "r"(value) : "memory");
}

/// Sets a word that another GPU or process reads, after all that earlier kernels of the stream have written.
__device__ inline void publish_to_peer(unsigned long long* word, unsigned long long value) {
  asm volatile("fence.acq_rel.sys; st.relaxed.sys.global.b64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
}

/// Reads such a word. What its writer did before is then visible.
__device__ inline unsigned long long read_from_peer(const unsigned long long* word) {
  unsigned long long value;
  asm volatile("ld.acquire.sys.global.b64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
  return value;
}

/// Returns the GPU's wall clock, which also runs while another process has the GPU.
__device__ inline unsigned long long clock_ns() {
  unsigned long long time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

/// Fills each half of `word` with its own highest bit.
__device__ inline unsigned spread_signs(unsigned word) {
  asm("prmt.b32 %0, %0, 0, 0xbb99;" : "+r"(word));
  return word;
}

// Thread block clusters exist from sm_90 on. A block may write to another's shared memory only once that
// block is known to run, which `announce_cluster_start` and `await_cluster_start` establish.

__device__ inline unsigned cluster_size() {
  unsigned blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  return blocks;
}

__device__ inline void announce_cluster_start() {
  asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
}

__device__ inline void await_cluster_start() {
  asm volatile("barrier.cluster.wait;" ::: "memory");
}

// A mailbox is an `mbarrier` in shared memory, which counts the bytes that other blocks have sent.

__device__ inline void open_mailbox(unsigned long long* mailbox) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], 1; fence.mbarrier_init.release.cluster;"
               :
               : "r"(shared_address(mailbox))
               : "memory");
}

/// Writes `value` to the address `shared` in the cluster's block number `block`, and tells that block's
/// mailbox.
__device__ inline void send_to_block(const float* shared, unsigned block, float value,
                                     unsigned long long* mailbox) {
  asm volatile(
      "{ .reg .u32 to, box; mapa.shared::cluster.u32 to, %0, %2; mapa.shared::cluster.u32 box, %1, %2; "
      "st.async.shared::cluster.mbarrier::complete_tx::bytes.b32 [to], %3, [box]; }"
      :
      : "r"(shared_address(shared)), "r"(shared_address(mailbox)), "r"(block), "r"(__float_as_uint(value))
      : "memory");
}

__device__ inline void expect_mail(unsigned long long* mailbox, unsigned bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
               :
               : "r"(shared_address(mailbox)), "r"(bytes)
               : "memory");
}

/// Waits for the expected bytes. `parity` is that of the number of times that the mailbox was used before.
__device__ inline void await_mail(unsigned long long* mailbox, unsigned parity) {
  asm volatile(
      "{ .reg .pred done; again: mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1; @!done bra again; }"
      :
      : "r"(shared_address(mailbox)), "r"(parity)
      : "memory");
}

/// Stops the assembler from moving earlier loads down to their first use. Every thread of the warp that has
/// not returned must call it. It does not wait for the loads.
__device__ inline void keep_loads_above() {
  asm volatile("bar.warp.sync 0xffffffff;" ::: "memory");
}

/// Returns `word`, but hides that from the optimiser.
__device__ inline unsigned opaque(unsigned word) {
  asm volatile("" : "+r"(word));
  return word;
}

}  // namespace kiln::ptx
