// The host's twin of kernels_src/common/ptx_matrix.cuh, which takes its place in the harness.
#pragma once

#include "ptx.hpp"

namespace kiln::ptx {

template <bool IsBf16>
void multiply_tiles(float* sums, const unsigned* a, const unsigned* b) {
  harness::services->tensor_cores->multiply_tiles(IsBf16, sums, a, b);
}

template <bool Transposed>
void load_matrices(unsigned* words, unsigned address) {
  harness::services->tensor_cores->load_matrices(Transposed, words, address);
}

inline void store_transposed_matrices(const unsigned* words, unsigned address) {
  harness::services->tensor_cores->store_transposed_matrices(words, address);
}

inline unsigned transpose_matrix(unsigned word) {
  return harness::services->tensor_cores->transpose_matrix(word);
}

inline void store_matrices(const unsigned* words, unsigned address) {
  const unsigned transposes[] = {transpose_matrix(words[0]), transpose_matrix(words[1]),
                                 transpose_matrix(words[2]), transpose_matrix(words[3])};
  store_transposed_matrices(transposes, address);
}

}  // namespace kiln::ptx
