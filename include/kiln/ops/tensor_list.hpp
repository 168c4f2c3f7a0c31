// What the operations on lists of tensors take.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <kiln/export.hpp>
#include <kiln/runtime.hpp>
#include <kiln/stream.hpp>
#include <kiln/tensor.hpp>

namespace kiln::ops {

class ListState;

/// Dense tensors of one type on one GPU, checked once and listed on the device. A call on such lists costs
/// the host the same however many tensors they have. It is cheap to copy and thread-safe, and owns no tensor.
///
/// Keep it until the work that uses it has run, and as long as any graph that captured such work.
class KILN_API TensorList {
 public:
  /// For the GPU of `stream`. It waits for that stream, so make it outside a capture.
  TensorList(Runtime& runtime, std::span<const Tensor> tensors, StreamRef stream = {});

  /// Such a list can only be read.
  TensorList(Runtime& runtime, std::span<const ConstTensor> tensors, StreamRef stream = {});

  // Copied even when moved, so that there is no empty handle.
  TensorList(const TensorList&) = default;
  TensorList& operator=(const TensorList&) = default;
  ~TensorList() = default;

 private:
  friend class ListRef;

  std::shared_ptr<const ListState> state_;
};

/// A list as an argument: a prepared one, tensors for one call, or one buffer that holds them end to end. It
/// refers to a list or a vector, which must outlive the call.
class ListRef {
 public:
  /// No list: what an optional argument is when it is left out.
  ListRef() = default;

  ListRef(const TensorList& list) noexcept : kind_(Kind::prepared), prepared_(list.state_.get()) {}
  ListRef(std::span<const Tensor> tensors) noexcept : kind_(Kind::tensors), tensors_(tensors) {}
  ListRef(std::span<const ConstTensor> tensors) noexcept
      : kind_(Kind::tensors), is_const_(true), const_tensors_(tensors) {}
  ListRef(const std::vector<Tensor>& tensors) noexcept : ListRef(std::span(tensors)) {}
  ListRef(const std::vector<ConstTensor>& tensors) noexcept : ListRef(std::span(tensors)) {}
  ListRef(const Tensor& flat) noexcept : kind_(flat.has_value() ? Kind::flat : Kind::none), flat_(flat) {}
  ListRef(const ConstTensor& flat) noexcept
      : kind_(flat.has_value() ? Kind::flat : Kind::none), is_const_(true), flat_(flat) {}

  [[nodiscard]] bool has_value() const noexcept { return kind_ != Kind::none; }

 private:
  friend class GivenList;

  enum class Kind : std::uint8_t { none, prepared, tensors, flat };

  Kind kind_ = Kind::none;
  bool is_const_ = false;
  const ListState* prepared_ = nullptr;
  std::span<const Tensor> tensors_;
  std::span<const ConstTensor> const_tensors_;
  ConstTensor flat_;
};

/// A setting for all tensors or for each, from the host or as f32 on the device. Only the first kind can be
/// checked. A graph keeps it as it was, and reads the second anew at each replay. It does not own an array,
/// which must last until the call returns.
struct Scalar {
  Scalar(double number) noexcept : value(static_cast<float>(number)) {}
  Scalar(std::span<const float> numbers) noexcept : each(numbers) {}
  Scalar(const std::vector<float>& numbers) noexcept : each(numbers) {}
  Scalar(const Tensor& numbers) noexcept : on_device(numbers) {}
  Scalar(const ConstTensor& numbers) noexcept : on_device(numbers) {}

  std::optional<float> value;
  std::span<const float> each;  ///< it is uploaded in each call
  ConstTensor on_device;
};

/// Which step this is, counted from 1: a number from the host, or i32 on the device, for all tensors or for
/// each.
struct Step {
  Step() = default;
  Step(std::int64_t number) noexcept : value(number) {}
  Step(const Tensor& numbers) noexcept : on_device(numbers) {}
  Step(const ConstTensor& numbers) noexcept : on_device(numbers) {}

  /// Counts of the steps so far, which start at 0. A call that is not skipped first adds 1 to each, except
  /// to a tensor's own where its gradient is left out. The one counter of a list of one is that tensor's own.
  static Step counted_in(const Tensor& counters) noexcept {
    Step step(counters);
    step.is_counted = true;
    return step;
  }

  std::int64_t value = 0;  ///< 0 if it is not given
  ConstTensor on_device;
  bool is_counted = false;
};

/// How gradients are unscaled and clipped on their way in. Each is multiplied by s = scale / loss_scale and
/// then, if max_norm is above 0, by min(1, max_norm / (norm * |s| + clip_eps)).
struct Scaling {
  Scalar scale = 1;
  Scalar loss_scale = 1;
  std::optional<Scalar> max_norm = {};  ///< by default 1 in `clip_by_norm` and `lamb`, and otherwise 0

  /// The L2 norm of all gradients as they are stored, as one f32. Without it, a pass over the call's own
  /// finds it.
  ConstTensor norm = {};

  std::optional<float> clip_eps = {};  ///< by default 0 in `lamb`, and otherwise 1e-6
};

/// The scratch memory that is enough for any operation on lists with these sizes. Give it a list of the
/// separate tensors, not one buffer that holds them all.
KILN_API std::size_t workspace_bytes(const ListRef& list);

}  // namespace kiln::ops
