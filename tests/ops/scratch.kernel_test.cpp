// Every operation gets its scratch memory the same way. These use the two that need some.
#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>

#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

class ScratchTest : public OperationTest {
 protected:
  static constexpr std::int64_t rows = 300;
  static constexpr std::int64_t cols = 64;

  /// Runs `check(call, bytes)` for each operation, where `call(runtime, workspace)` returns the sum it made.
  template <class Check>
  void for_each_operation(Check check) {
    Matrix x = holding(DType::f32, cols, draw(rows * cols));
    Matrix ones = holding(DType::f32, Values(rows, 1));
    Matrix labels = holding(DType::i64, Values(rows, 1));
    Matrix count = holding(DType::f32, {1});
    Matrix dx(runtime, DType::f32, rows, cols);
    Matrix dweight(runtime, DType::f32, 1, cols);
    Matrix loss(runtime, DType::f32, 1, 1);

    const auto with = [&](auto operation, auto args, Matrix& result) {
      const auto call = [&](Runtime& on, ops::Workspace workspace) {
        result.write(Values(cols, NAN));
        args.workspace = workspace;
        operation(on, args, {});
        return result.read();
      };
      check(call, ops::workspace_bytes(runtime, args));
    };
    with(ops::rms_norm_backward,
         ops::RmsNormBackwardArgs{.dy = x.tensor(),
                                  .x = x.tensor(),
                                  .rstd = ones.vector(),
                                  .dx = dx.tensor(),
                                  .dweight = dweight.vector()},
         dweight);
    with(ops::focal_loss,
         ops::FocalLossArgs{
             .logits = x.tensor(), .labels = labels.vector(), .count = count.vector(), .loss = loss.vector()},
         loss);
  }
};

TEST_F(ScratchTest, AWorkspaceOfTheSizeThatWasToldGivesTheSameResult) {
  for_each_operation([&](const auto& call, std::size_t bytes) {
    Matrix workspace(runtime, DType::u8, 1, static_cast<std::int64_t>(bytes));
    EXPECT_EQ(call(runtime, {workspace.tensor().data(), bytes}), call(runtime, {}));
    EXPECT_TRUE(workspace.guards_intact());
  });
}

TEST_F(ScratchTest, RefusesAWorkspaceThatIsTooSmallOrMisaligned) {
  for_each_operation([&](const auto& call, std::size_t bytes) {
    DeviceBuffer<char> workspace(runtime, bytes + 16);
    EXPECT_TRUE(fails([&] { call(runtime, {workspace.data(), 4}); }, ErrorCode::invalid_argument,
                      {"the workspace has 4 bytes, but needs"}));
    EXPECT_TRUE(fails([&] { call(runtime, {workspace.data() + 4, bytes}); }, ErrorCode::invalid_argument,
                      {"the workspace is at", "not a multiple of 16"}));
  });
}

TEST_F(ScratchTest, TheHostsAllocatorServesCallsWithoutAWorkspace) {
  for_each_operation([&](const auto& call, std::size_t bytes) {
    DeviceBuffer<char> memory(runtime, bytes);
    char* on_offer = memory.data();
    std::vector<void*> released;
    RuntimeOptions own = options();
    own.scratch_allocator = {
        [&](std::size_t wanted, CUstream_st*) { return wanted <= bytes ? on_offer : nullptr; },
        [&](void* data, CUstream_st*) { released.push_back(data); }};
    Runtime host(own);

    EXPECT_EQ(call(host, {}), call(runtime, {}));
    call(host, {memory.data(), bytes});
    on_offer = nullptr;
    EXPECT_TRUE(
        fails([&] { call(host, {}); }, ErrorCode::system_failed, {"the scratch allocator returned null"}));
    EXPECT_EQ(released, std::vector<void*>{memory.data()});
  });
}

}  // namespace
}  // namespace kiln::test
