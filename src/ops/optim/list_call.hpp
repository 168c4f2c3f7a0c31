#pragma once

#include <optional>
#include <span>

#include "ops/common/call.hpp"
#include "ops/common/scratch.hpp"
#include "ops/optim/check.hpp"
#include "ops/optim/describe.hpp"

namespace kiln::ops {

/// One call on lists: it has their tables on the device, and launches the kernels of which operations are
/// made.
class ListCall {
 public:
  ListCall(Runtime& runtime, StreamRef stream, CheckedLists& checked, const Workspace& workspace);

  /// Room for a norm of each tensor, twice, and for one of all.
  [[nodiscard]] float* spare_norms(int which) const {
    return norms_ + std::int64_t{which} * params.table.tensors;
  }
  [[nodiscard]] float* spare_total() const { return spare_norms(2); }

  /// An optimizer's step: it finds the norm to clip by, unless that is given, counts the step, and has
  /// `passes` launch the rest. A rehearsal first loads every kernel, so that one that fails to leaves no step
  /// half done.
  template <class Passes>
  void step(Passes passes) {
    for (const bool is_rehearsal : {true, false}) {
      is_rehearsal_ = is_rehearsal;
      begin_step();
      passes();
    }
  }

  /// Measures the first list as it is stored, into `norms` and, unless it is null, `total`.
  void measure_first_list(Measure measure, float* norms, float* total, std::int32_t* overflow = nullptr);

  /// On the engine.
  void run(Task task, Measure measure = Measure::nothing) { run_with(params, task, measure); }

  /// The same with a kernel that is not shipped.
  void run(detail::KernelState& kernel, const Blocking& blocking);

  /// From what the last pass measured, to `params.norms` and, on request, to `params.total_norm`.
  void reduce(Measure measure, bool wants_total) { reduce_with(params, measure, wants_total); }

  /// With a thread for each tensor, or with a block for each chunk.
  void for_each_tensor(Task task, Measure measure = Measure::nothing) const;
  void for_each_chunk(Task task) const;

  ListParams& params;

 private:
  void begin_step();
  void run_with(ListParams& own, Task task, Measure measure) const;
  void reduce_with(const ListParams& own, Measure measure, bool wants_total) const;
  void launch(const ListParams& own, Task task, Measure measure, std::int64_t blocks,
              int threads = tensor_threads) const;
  void place_tables(long long* memory);

  const CheckedLists& checked_;
  Call call_;
  std::optional<Scratch> scratch_;
  float* norms_ = nullptr;
  bool is_rehearsal_ = false;
};

}  // namespace kiln::ops
