// The host passes these parameters to the embedding kernels, and both compile this file.
#pragma once

#include "common/index_params.hpp"

namespace kiln {

enum : int {
  embedding_threads = 256,
  embedding_run = 8,       ///< A thread has so many neighbouring columns.
  sorted_by_block = 1024,  ///< One block sorts so many tokens, with a thread for each.
  embedding_chunk = 32,    ///< So many sorted tokens of one id are summed ahead, by other threads.
};

struct EmbeddingParams {
  Indices ids;
  const void* table;
  const void* residual;  ///< optional
  void* y;
  int* status;
  long long tokens;
  long long entries;
  long long cols;
  long long table_stride;
  long long residual_stride;
  long long y_stride;
};

struct EmbeddingBackwardParams {
  Indices ids;
  const void* dy;
  void* dtable;
  int* status;
  unsigned long long* keys;    ///< Each has an id in its high half, and its token in the low half.
  unsigned long long* merged;  ///< receives a step of the sort
  float* chunk_sums;           ///< [tokens / embedding_chunk, cols], for the chunks that have one id
  long long tokens;
  long long entries;
  long long cols;
  long long dy_stride;
  long long dtable_stride;
  long long padding_id;
  long long sorted;  ///< the length of the runs of `keys` that are sorted
  bool accumulates;
};

}  // namespace kiln
