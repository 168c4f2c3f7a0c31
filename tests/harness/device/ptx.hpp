// The host's twin of kernels_src/common/ptx.cuh, which takes its place in the harness.
#pragma once

namespace kiln::ptx {

inline float widen_f16(unsigned bits) {
  return static_cast<float>(__builtin_bit_cast(_Float16, static_cast<unsigned short>(bits)));
}

inline unsigned narrow_f16(float low, float high) {
  const auto round = [](float value) -> unsigned {
    return __builtin_bit_cast(unsigned short, static_cast<_Float16>(value));
  };
  return round(low) | (round(high) << 16);
}

inline unsigned narrow_bf16(float low, float high) {
  const auto round = [](float value) {
    const auto bits = __builtin_bit_cast(unsigned, value);
    return __builtin_isnan(value) ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16;
  };
  return round(low) | (round(high) << 16);
}

inline float exp2(float x) {
  return x < -126 ? 0.0F : __builtin_exp2f(x);
}

inline float log2(float x) {
  return __builtin_log2f(x);
}

inline float reciprocal(float x) {
  return 1 / x;
}

inline float square_root(float x) {
  return __builtin_sqrtf(x);
}

inline char* dynamic_shared_memory() {
  return harness::services->dynamic_shared;
}

inline char* aligned_shared_memory() {
  return harness::services->dynamic_shared;
}

inline unsigned shared_address(const void* shared) {
  return harness::first_shared_address +
         (static_cast<const char*>(shared) - harness::services->dynamic_shared);
}

template <int Bytes>
void copy_to_shared(void* shared, const void* global, unsigned wanted = Bytes) {
  if ((reinterpret_cast<size_t>(shared) | reinterpret_cast<size_t>(global)) % Bytes != 0) {
    __builtin_trap();
  }
  harness::services->start_copy(shared, global, wanted);
}

inline void add_four(float* sums, const float* terms) {
  if (reinterpret_cast<size_t>(sums) % 16 != 0) {
    __builtin_trap();
  }
  for (int i = 0; i < 4; ++i) {
    sums[i] += terms[i];
  }
}

inline void copy_or_zero(void* shared, const void* global, bool exists) {
  __attribute__((aligned(16))) static const char zeros[16] = {};
  copy_to_shared<16>(shared, exists ? global : zeros);
}

inline void await_value(const int* counter, int value) {
  harness::services->barriers->await_value(counter, value);
}

inline void publish_value(int* counter, int value) {
  *counter = value;
}

inline void publish_to_peer(unsigned long long* word, unsigned long long value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}

inline unsigned long long read_from_peer(const unsigned long long* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}

inline unsigned long long clock_ns() {
  return harness::services->clock_ns();
}

inline unsigned spread_signs(unsigned word) {
  return (word >> 15 & 0x10001U) * 0xffffU;
}

inline void close_copy_group() {
  harness::services->close_copy_group();
}

template <int Pending>
void await_copies() {
  harness::services->await_copies(Pending);
}

inline void await_previous_kernel() {}

inline void start_next_kernel() {}

inline float max_or_nan(float a, float b) {
  return b > a || __builtin_isnan(b) ? b : a;
}

inline unsigned cluster_size() {
  return harness::services->cluster_blocks;
}

inline void announce_cluster_start() {
  harness::services->arrive_in_cluster();
}

inline void await_cluster_start() {
  harness::services->await_cluster();
}

inline void open_mailbox(unsigned long long* mailbox) {
  *mailbox = 0;
}

inline void send_to_block(const float* shared, unsigned block, float value, unsigned long long* /*mailbox*/) {
  if (cluster_size() == 1) {
    __builtin_trap();
  }
  harness::services->store_in_block(shared, block, value);
}

inline void expect_mail(unsigned long long* mailbox, unsigned /*bytes*/) {
  ++*mailbox;
}

/// All mail has come once every thread is here. A wrong parity would let a GPU's threads through too soon.
inline void await_mail(unsigned long long* mailbox, unsigned parity) {
  harness::services->arrive_in_cluster();
  harness::services->await_cluster();
  if (*mailbox % 2 == parity) {
    __builtin_trap();
  }
}

inline void store_four(void* global, const unsigned* words) {
  struct alignas(16) Words {
    unsigned values[4];
  };

  *static_cast<Words*>(global) = {{words[0], words[1], words[2], words[3]}};
}

inline void prefetch(const void* /*address*/) {}

inline void keep_loads_above() {}

inline unsigned opaque(unsigned word) {
  return word;
}

}  // namespace kiln::ptx
