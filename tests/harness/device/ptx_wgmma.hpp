// The host's twin of kernels_src/common/ptx_wgmma.cuh, which takes its place in the harness.
#pragma once

#include "ptx.hpp"

namespace kiln::ptx {

inline void begin_products() {}

inline void close_product_group() {
  harness::services->tensor_cores->close_product_group();
}

template <int Pending>
void await_products() {
  harness::services->tensor_cores->await_products(Pending);
}

template <class Register>
void pin(Register& /*value*/) {}

template <bool IsBf16, int Cols, bool TransposesA, bool TransposesB, class A>
void start_product(float (&sums)[Cols / 2], const A& a, unsigned long long b, int adds) {
  harness::Product product{sums, nullptr, 0, b, Cols, IsBf16, TransposesA, TransposesB, adds != 0};
  if constexpr (sizeof a == sizeof b) {
    product.a = a;
  } else {
    product.a_words = a;
  }
  harness::services->tensor_cores->start_product(product);
}

}  // namespace kiln::ptx
