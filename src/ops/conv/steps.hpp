// The steps that convolutions, their gradients and bottleneck blocks are made of.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include <kiln/ops/conv.hpp>

#include "ops/conv/images.hpp"
#include "ops/conv/plan.hpp"

namespace kiln::ops {

/// Returns every kernel that the steps of a pass may launch.
std::vector<KernelName> conv_step_kernels(const ConvTarget& target, Pass pass);

ChannelValues channel_values_of(const ConstTensor& vector);

/// Takes dy back through ReLU and a mask. Each image must be one run of rows.
struct EpilogueGradient {
  Image dy;
  Image y = {};
  Image mask = {};
  std::array<Image, 2> outputs = {};
  std::array<ChannelValues, 2> scales = {};  ///< of the outputs
  Tensor dbias = {};
  bool accumulates = false;
};

/// Queues the steps of one call, and deals out its scratch memory. An operation goes through its steps twice:
/// the first time they only count that memory.
class ConvSteps {
 public:
  /// Without `scratch`, the steps only count it.
  ConvSteps(const Call& call, const ConvTarget& target, const Scratch* scratch)
      : call_(call), target_(target), scratch_(scratch) {}

  [[nodiscard]] std::size_t scratch_bytes() const { return most_bytes_; }
  [[nodiscard]] bool only_counts() const { return scratch_ == nullptr; }
  [[nodiscard]] const Call& call() const { return call_; }

  /// Returns a tensor as the matrix kernels take it, which may be a copy until the call ends.
  Image image(const ConstTensor& tensor, Use use = Use::read);

  /// Returns a dense copy with so many columns of zeros on each side.
  Image padded_copy(const ConstTensor& tensor, int side_cols = 0);

  Image temporary(const Image& shape);

  void convolve(const Image& x, const Image& weight, const Window& window, const ConvEpilogue& epilogue,
                const Image& y) const;

  /// The `window` is that of the forward pass.
  void find_input_gradient(const Image& dz, const Image& weight, const Window& window,
                           const ConvEpilogue& epilogue, const Image& dx) const;

  /// `x` may have the taps of a row folded into its channels.
  void find_weight_gradient(Image dz, Image x, Window window, const Tensor& dweight, bool accumulates);

  void undo_epilogue(const EpilogueGradient& gradient);

  /// Copies each output that needed padding to the caller's. It is the last step.
  void crop_outputs() const;

 private:
  /// Returns scratch memory that is free again after the current step.
  void* borrow(std::size_t bytes);

  void multiply(Image x, Image weight, std::span<ConvPart> parts, WeightOrder order) const;
  void sum_parts(const void* parts, std::int64_t count, const GradientSums& sums) const;
  void launch_pad(const PadParams& params, DType dtype, bool crops) const;

  const Call& call_;
  ConvTarget target_;
  const Scratch* scratch_;
  std::size_t kept_bytes_ = 0;
  std::size_t most_bytes_ = 0;
  std::array<PadParams, 3> crops_{};  ///< as many as an operation has images for outputs
  std::size_t crop_count_ = 0;
};

}  // namespace kiln::ops
