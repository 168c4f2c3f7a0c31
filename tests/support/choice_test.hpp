#pragma once

#include <random>

#include "ops/catalogue.hpp"
#include "ops/common/call_problem.hpp"
#include "support/fixture.hpp"

namespace kiln::test {

/// For holding an operation's choice of kernel to the set that its description warms. A test picks the fields
/// of a problem, warms it for a random GPU, and makes calls of any batch size and alignment.
class ChoiceTest : public RuntimeTest {
 protected:
  std::int64_t below(std::int64_t bound) { return static_cast<std::int64_t>(random_() % bound); }
  bool one_in(int chances) { return below(chances) == 0; }
  std::int64_t any_width() { return (1 + below(300)) << below(12); }

  /// It starts a call, of which half are aligned throughout.
  std::int64_t any_rows();

  DType pick_type(const std::string& field);
  bool pick_flag(const std::string& field);

  /// With the fields that were picked since the last time, and `more`.
  void warm(std::string_view operation, ops::FieldLists more = {});

  [[nodiscard]] cuda::Capability gpu() const { return gpu_; }
  [[nodiscard]] testing::AssertionResult is_warm(const ops::Recipe& recipe) const;

  /// Whether what a call with these options is recorded as warms all that was warmed.
  template <class Options>
  [[nodiscard]] testing::AssertionResult is_recorded_whole(const Options& options,
                                                           std::int64_t width = 0) const {
    return warms_all({operation_->name, options, width});
  }

  /// A dense tensor, if `wanted`, far from all others at an address that is never followed.
  Tensor place(DType dtype, const Dims& shape, bool wanted = true);

 private:
  [[nodiscard]] testing::AssertionResult warms_all(const ops::CallProblem& problem) const;

  std::mt19937 random_{2};
  const ops::Operation* operation_ = nullptr;
  ops::FieldLists fields_;
  cuda::Capability gpu_;
  std::vector<ops::Recipe> warmed_;
  bool is_aligned_ = true;
  std::uintptr_t region_ = 0;
};

}  // namespace kiln::test
