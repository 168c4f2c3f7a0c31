#include "ops/attention/plan.hpp"

#include <set>

#include "core/text.hpp"
#include "define/problems.hpp"
#include "stand_in/machine.hpp"
#include "support/fixture.hpp"

namespace kiln::test {
namespace {

std::set<std::string> kernels_for(std::string_view name, const ops::Gpu& gpu, const char* head_size = "128") {
  const ops::Operation& operation = *ops::find_operation(name);
  const ops::FieldValues problem =
      ops::expand_problems(operation, {{"dtype", {"bf16"}}, {"head_size", {head_size}}}).at(0);
  std::set<std::string> kernels;
  for (const ops::KernelName& kernel : ops::kernels_of(operation, problem, gpu)) {
    kernels.insert(kernel.text());
  }
  return kernels;
}

TEST(AttentionPlans, AllLengthsAndOptionsOfAModelComeToAHandfulOfKernels) {
  for (const ops::Gpu& gpu : {ops::Gpu{8, 0}, ops::Gpu{9, 0}}) {
    EXPECT_EQ(kernels_for("attention", gpu).size(), 4);
    EXPECT_EQ(kernels_for("attention_backward", gpu).size(), 4);
    EXPECT_EQ(kernels_for("attention_decode", gpu).size(), 2);
  }
}

TEST(AttentionPlans, OnlySm90aGetsWgmma) {
  const auto gets_wgmma = [](const ops::Gpu& gpu, const char* head_size = "128") {
    return std::ranges::any_of(kernels_for("attention", gpu, head_size),
                               [](const std::string& it) { return contains(it, "hopper"); });
  };
  EXPECT_TRUE(gets_wgmma({9, 0}));
  EXPECT_FALSE(gets_wgmma({9, 0}, "36"));
  EXPECT_FALSE(gets_wgmma({.major = 9, .is_baseline = true}));
  EXPECT_FALSE(gets_wgmma({8, 9}));
  EXPECT_FALSE(gets_wgmma({10, 0}));
}

TEST(AttentionPlans, EveryHeadSizeFitsTheSharedMemoryOfEveryGpu) {
  for (std::int16_t head_size = 1; head_size <= 256; ++head_size) {
    for (const MaskKind mask : {MaskKind::none, MaskKind::additive}) {
      const ops::AttentionVariant variant{head_size, DType::f16, mask};
      const auto expect_fit = [&](const ops::Plan& plan, int capability) {
        EXPECT_LE(plan.config.shared_bytes, stand_in::max_shared_bytes(capability)) << plan.kernel.text();
      };
      expect_fit(ops::plan_hopper_forward(variant), 90);
      expect_fit(ops::plan_hopper_backward(variant), 90);
      for (const int capability : {75, 80, 86, 90, 100, 120}) {
        expect_fit(ops::plan_portable_forward(variant, {capability / 10, capability % 10}), capability);
        expect_fit(ops::plan_portable_backward(variant, {capability / 10, capability % 10}), capability);
        expect_fit(ops::plan_decode(variant), capability);
      }
    }
  }
}

TEST(AttentionPlans, AManifestWithTooWideAHeadIsRefused) {
  EXPECT_TRUE(fails([] { kernels_for("attention", {9, 0}, "65600"); }, ErrorCode::invalid_argument,
                    {"must have 1 to 256"}));
}

}  // namespace
}  // namespace kiln::test
