#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <type_traits>
#include <vector>

#include "ops/optim/check.hpp"

namespace kiln::ops {

/// Holds the addresses of each list's tensors. A list that the kernels take as it is has none here.
using ListAddresses = std::array<std::vector<long long>, max_lists>;

/// Replaces tensors by dense copies, until the elements with one logical index lie at the same offset in
/// every list. The kernels pair elements by that offset.
ListAddresses pair_list_elements(const Call& call, const ListArguments& arguments, const CheckedLists& lists);

/// Runs one call on lists. It checks them, puts their tables on the device, and launches the kernels of which
/// the operations are made.
class ListCall {
 public:
  /// `arguments` must outlive the call.
  ListCall(const Call& call, const ListArguments& arguments);

  [[nodiscard]] const Call& call() const { return call_; }
  [[nodiscard]] bool needs_own_norm() const { return arguments_.needs_own_norm; }
  [[nodiscard]] const ListOptions& options() const { return arguments_.options; }
  [[nodiscard]] const detail::ListState& lead() const { return lists_.lead(); }

  /// Returns the address of a tensor that was declared as a `list_vector`, or that of its dense copy.
  template <class T>
  [[nodiscard]] T* dense(const ConstTensor& vector) const {
    const Use use = std::is_const_v<T> ? Use::read : Use::update;
    const bool is_taken = !vector.has_value() || vector.is_dense();
    return static_cast<T*>(is_taken ? const_cast<void*>(vector.data())
                                    : call_.dense_copy(vector, use).data());
  }

  /// Runs an optimizer's step. It measures the gradients, counts the step unless one of them is not finite,
  /// and has `passes` launch the rest. If those need a norm of each gradient, `of_each` says which.
  ///
  /// A dry run first loads every kernel, so that one that fails to load leaves no step half done.
  template <class Passes>
  void step(Passes passes, Measure of_each = Measure::nothing) {
    for (const bool is_dry_run : {true, false}) {
      is_dry_run_ = is_dry_run;
      begin_step(of_each);
      passes();
    }
  }

  /// Measures the first list as it is stored, and makes its L2 norm the one that clips. That norm also goes
  /// to `total_norm` unless it is null, and raises `params.overflow` if it is not finite.
  void find_clipping_norm(float* total_norm = nullptr);

  /// Runs a pass of the engine, which measures what the operation does if it is the main one.
  void run(ListPass pass = ListPass::main);

  /// Runs a pass of the engine with a user's formula.
  void run(const Kernel<void(ListParams)>& kernel) const;

  /// Turns what the last pass measured into the norm of each tensor and, on request, into their total.
  void reduce(bool wants_total) const { reduce(params, options().measure(), wants_total); }

  /// Launches `kernel` with a thread for each tensor.
  void for_each_tensor(const KernelName& kernel) const;

  /// Launches `kernel` with a block for each chunk.
  void for_each_chunk(const KernelName& kernel) const { launch(kernel, params, lead().chunks()); }

  ListParams params{};

 private:
  int place_numbers();
  void place_tables(const ListAddresses& replaced, long long* memory);
  template <class T>
  ScalarParam<std::remove_const_t<T>> on_device(std::string_view name, const ConstTensor& numbers) const;

  void begin_step(Measure of_each);
  const double* measure_first_list(double* total, Measure measure, float* total_norm) const;
  void run(ListParams& own, const EnginePass& engine) const;
  void reduce(const ListParams& own, Measure measure, bool wants_total) const;
  void launch(const KernelName& kernel, const ListParams& own, std::int64_t blocks,
              int threads = tensor_threads) const;

  const Call& call_;
  const ListArguments& arguments_;
  CheckedLists lists_;
  std::optional<Scratch> scratch_;
  double* totals_ = nullptr;
  bool is_dry_run_ = false;
};

/// Says whether a call uploads or measures anything. One that only has to copy tensors allocates for itself.
bool needs_workspace(const ListArguments& arguments);

}  // namespace kiln::ops
