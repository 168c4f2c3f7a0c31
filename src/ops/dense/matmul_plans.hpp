// Chooses cuBLASLt's algorithm for each kind of matmul, by its heuristic or by timing, and remembers it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <shared_mutex>

#include <kiln/ops/define/call.hpp>

#include "cuda/cublaslt.hpp"

namespace kiln::ops {

/// How one kind of matmul runs in one context.
struct MatmulPlan {
  const cuda::CublasLt& library;
  cuda::PreparedMatmul prepared;
  cuda::lt::HeuristicResult algorithm = {};
  bool has_algorithm = true;

  /// This is above 1 where cuBLASLt must not be given a whole batch. `prepared` is then for one matrix.
  std::int64_t calls = 1;

  /// Returns the scratch memory that `run` needs, at any alignment.
  [[nodiscard]] std::size_t scratch_bytes() const;

  void run(StreamRef stream, cuda::MatmulOperands operands, void* scratch) const;
};

/// Holds a runtime's cuBLASLt and the plans that were made with it. Get it by `Call::state`. Thread-safe.
class MatmulPlans {
 public:
  /// Opens cuBLASLt.
  explicit MatmulPlans(const Call& call);

  /// Returns the most scratch memory that any plan needs.
  static std::size_t max_scratch_bytes(const Gpu& gpu);

  /// Does all that a first matmul in the call's context would, short of loading its kernel.
  static void prepare(const Call& call);

  [[nodiscard]] cuda::CublasLt& library() const { return *library_; }

  /// Returns the plan of a matmul. With `tunes`, a new plan has the stored winner, or else the algorithm that
  /// is fastest on these operands. Timing is put off while the stream is being captured.
  std::shared_ptr<const MatmulPlan> plan(const Call& call, const cuda::MatmulDescriptor& matmul,
                                         const cuda::MatmulOperands& operands, bool tunes);

 private:
  /// Holds the context, whether the plan is tuned, and the descriptor's bytes.
  using Key = std::array<std::uint64_t, 2 + sizeof(cuda::MatmulDescriptor) / sizeof(std::uint64_t)>;

  [[nodiscard]] MatmulPlan untuned_plan(const Call& call, cuda::MatmulDescriptor matmul,
                                        const cuda::MatmulOperands& operands) const;

  cuda::CublasLt* library_ = nullptr;
  std::shared_mutex plans_mutex_;
  std::map<Key, std::shared_ptr<const MatmulPlan>> plans_;
};

}  // namespace kiln::ops
