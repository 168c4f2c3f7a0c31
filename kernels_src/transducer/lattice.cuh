// The transducer loss keeps a few numbers for each cell of its lattice. This file says where they lie, makes
// them from a cell's logits, and turns them into the cell's gradient. transducer/loss.cu has the formulas.
#pragma once

#include "common/log_sum_exp.cuh"
#include "transducer/batch.cuh"

namespace kiln {

/// Returns a cell's label, or -1 if it has none or a bad one.
__device__ inline int label_at(const TransducerLossParams& params, unsigned sample, i64 u, bool has_label) {
  const int label = has_label ? params.labels[sample * params.labels_stride + u] : -1;
  return label >= 0 && label < params.cols ? label : -1;
}

/// Returns the beta that marks a bad sample for the gradient: infinity to skip it, or else NaN. A sample with
/// cells has the mark in its first, and one without in each row that it may own.
__device__ inline double mark_of_bad_sample(const BatchParams& batch) {
  return skipped_or_nan(batch.status, -minus_infinity());
}

__device__ inline float gradient_of_bad_sample(double mark) {
  return mark == -minus_infinity() ? 0 : not_a_number();
}

/// Returns where a row has that mark. In a sample's first row, this is its first beta.
__device__ inline double& mark_in(LatticeCell* lattice, i64 row) {
  return lattice[row].words[0];
}

/// Addresses what is kept of a sample's cells. The room of its rows has a plane for each number, so that a
/// sweep moves only those that it needs. Alpha and beta grow with the length of a path, and would keep too
/// few digits in f32.
///
/// A plane is stored by anti-diagonals, wrapped into as many rows as the sample has frames. The cells that
/// are worked out together are then adjacent. No sweep reads the scales, so those are in the order of the
/// logits.
class Lattice {
 public:
  __device__ Lattice(LatticeCell* cells, const Sample& sample)
      : start_(&mark_in(cells, sample.first)), frames_(sample.frames), width_(sample.width) {}

  __device__ unsigned size() const { return frames_ * width_; }
  __device__ unsigned on_diagonal(unsigned wrapped, unsigned u) const { return wrapped * width_ + u; }
  __device__ unsigned index_of(unsigned t, unsigned u) const { return on_diagonal((t + u) % frames_, u); }

  __device__ double* betas() const { return start_; }
  __device__ double* alphas() const { return plane(1); }
  __device__ Transitions* transitions() const { return reinterpret_cast<Transitions*>(plane(2)); }
  __device__ SoftmaxScale& scale_at(unsigned t, unsigned u) const {
    return reinterpret_cast<SoftmaxScale*>(plane(3))[t * width_ + u];
  }

 private:
  __device__ double* plane(i64 number) const { return start_ + number * size(); }

  double* start_;
  unsigned frames_;
  unsigned width_;
};

/// Marks a row of padding if its sample is bad.
__device__ inline void record_padding(const TransducerLossParams& params, const Cell& cell, i64 row) {
  if (cell.sample.fault != 0) {
    mark_in(params.lattice, row) = mark_of_bad_sample(params.batch);
  }
}

/// Holds the two logits by which a path can leave a cell.
template <class T>
struct Exits {
  __device__ Exits(const TransducerLossParams& params, const T* logits, int label)
      : at_blank(logits[params.blank]), at_label(logits[max(label, 0)]), has_label(label >= 0) {}

  T at_blank;
  T at_label;
  bool has_label;
};

/// Stores a cell's log-probabilities, and the maximum and sum of its softmax.
template <bool HasSoftmax, class T>
__device__ inline void record_cell(const TransducerLossParams& params, const Cell& cell,
                                   const Exits<T>& exits, float maximum, float sum) {
  // A log-probability of plus infinity would pass for the mark of a skipped sample.
  const float log_sum = logf(sum);
  const auto log_probability = [&](T logit) {
    const float log_p = to_float(logit) - maximum - log_sum;
    return !HasSoftmax && log_p == -minus_infinity() ? not_a_number() : log_p;
  };
  const Lattice lattice(params.lattice, cell.sample);
  lattice.transitions()[lattice.index_of(cell.t, cell.u)] = {
      log_probability(exits.at_blank), exits.has_label ? log_probability(exits.at_label) : minus_infinity()};
  lattice.scale_at(cell.t, cell.u) = {maximum, ptx::reciprocal(sum)};
}

/// Holds what the gradient of one row is made from.
struct CellGradient {
  __device__ CellGradient(const TransducerLossParams& params, const Cell& cell, i64 row) {
    if (cell.is_padding()) {
      constant = cell.sample.fault == 0 ? 0 : gradient_of_bad_sample(mark_in(params.lattice, row));
      return;
    }

    label = label_at(params, cell.sample.index, cell.u, cell.has_label());
    const Lattice lattice(params.lattice, cell.sample);
    const unsigned own = lattice.index_of(cell.t, cell.u);
    const unsigned below = lattice.index_of(cell.t + 1, cell.u);  // The next label's cell follows that one.
    const Transitions transitions = lattice.transitions()[own];
    const SoftmaxScale scale = lattice.scale_at(cell.t, cell.u);
    const double total = *lattice.betas();
    const double before = lattice.alphas()[own] - total;
    const double at_end = cell.has_label() ? minus_infinity() : 0;
    const double after_blank = cell.is_last_frame() ? at_end : lattice.betas()[below];
    const double after_label = cell.has_label() ? lattice.betas()[below + 1] : 0;
    const unsigned dloss_index = params.shares_dloss ? 0 : cell.sample.index;
    const float dloss = params.scale * (params.dloss != nullptr ? params.dloss[dloss_index] : 1.0F);

    is_constant = !(total < -minus_infinity()) || (cell.has_label() && label < 0);
    constant = gradient_of_bad_sample(total);
    by_blank = dloss * fast_exp(static_cast<float>(before + transitions.blank + after_blank));
    by_label = dloss * fast_exp(static_cast<float>(before + transitions.emit + after_label));
    by_either = (by_blank + by_label) * scale.inverse_sum;
    maximum = scale.maximum;
  }

  /// Returns the term that every class has.
  template <bool HasSoftmax>
  __device__ float through_softmax(float logit) const {
    return HasSoftmax ? fast_exp(logit - maximum) * by_either : 0;
  }

  /// Takes the terms of the blank and of the label from that.
  __device__ float with_exits(float value, bool is_blank, bool is_label) const {
    return value - (is_blank ? by_blank : 0) - (is_label ? by_label : 0);
  }

  bool is_constant = true;  ///< The row is padding, or its sample is bad.
  float constant;
  int label = -1;
  float by_blank = 0;
  float by_label = 0;
  float by_either = 0;
  float maximum = 0;
};

}  // namespace kiln
