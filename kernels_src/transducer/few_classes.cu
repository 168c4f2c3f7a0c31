// These kernels take the place of `transducer_cells` and `transducer_gradient` for an alphabet of letters.
// Finding a cell and its neighbours then takes longer than its logits do, so each cell gets a single thread.
#include "common/staged_rows.cuh"
#include "transducer/lattice.cuh"

namespace kiln {

template <class T>
__global__ void __launch_bounds__(few_classes_threads) few_classes_cells(const TransducerLossParams params) {
  ptx::await_previous_kernel();
  const int cols = static_cast<int>(params.cols);
  SharedMemory shared;
  const StagedRows<T, few_classes_threads> rows(shared, params.batch.cells, cols);
  rows.request(static_cast<const T*>(params.logits), params.logits_stride);

  const i64 row = rows.own_index();
  const Cell cell(params.batch, static_cast<int>(min(row, i64{params.batch.cells} - 1)));
  const int label = label_at(params, cell.sample.index, cell.u, !cell.is_padding() && cell.has_label());
  rows.await();
  if (row >= params.batch.cells) {
    return;
  }
  if (cell.is_padding()) {
    record_padding(params, cell, row);
    return;
  }

  const T* const logits = rows.own_row();
  float maximum = LogSumExp<>::maximum(LogSumExp<>::identity());
  for (int i = 0; i < cols; ++i) {
    maximum = fmaxf(maximum, to_float(logits[i]));
  }
  float sum = 0;
  for (int i = 0; i < cols; ++i) {
    sum += fast_exp(to_float(logits[i]) - maximum);
  }
  record_cell<true>(params, cell, Exits<T>(params, logits, label), maximum, sum);
}

template <class T, bool HasSoftmax>
__global__ void __launch_bounds__(few_classes_threads)
    few_classes_gradient(const TransducerLossParams params) {
  ptx::await_previous_kernel();
  const int cols = static_cast<int>(params.cols);
  SharedMemory shared;
  const StagedRows<T, few_classes_threads> rows(shared, params.batch.cells, cols);
  if constexpr (HasSoftmax) {
    rows.request(static_cast<const T*>(params.logits), params.logits_stride);
  }

  // A thread past the last row repeats that one's cell, into shared memory that is not stored.
  const i64 row = min(rows.own_index(), i64{params.batch.cells} - 1);
  const CellGradient terms(params, Cell(params.batch, static_cast<int>(row)), row);
  rows.await();

  T* const values = rows.own_row();
  for (int i = 0; i < cols; ++i) {
    const float value = terms.with_exits(terms.through_softmax<HasSoftmax>(to_float(values[i])),
                                         i == params.blank, i == terms.label);
    values[i] = from_float<T>(terms.is_constant ? terms.constant : value);
  }
  rows.store(static_cast<T*>(params.dlogits), params.dlogits_stride);
}

}  // namespace kiln
