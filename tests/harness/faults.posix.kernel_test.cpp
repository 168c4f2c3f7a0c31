// The harness is worth its keep only if a broken kernel fails on it. These break the shipped text.
#include <cmath>
#include <csignal>
#include <deque>
#include <numeric>

#include <kiln/ops/norm.hpp>

#include "core/text.hpp"
#include "norm/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/common/shipped.hpp"
#include "support/kernel_test.hpp"

namespace kiln::test {
namespace {

class HarnessTest : public KernelTest {
 protected:
  void SetUp() override {
    KernelTest::SetUp();
    testing::GTEST_FLAG(death_test_style) = "threadsafe";  // kiln refuses to work in a plain fork
    if (!on_harness()) {
      GTEST_SKIP() << "tests the CPU harness; KILN_TEST_HARNESS=1 selects it where there is a GPU";
    }
  }

  /// Runs RMS norm, with `from` replaced by `to` in its text, on rows that need several warps each.
  std::vector<float> norm_with(std::string_view from, std::string_view to) {
    constexpr int rows = 2;
    constexpr int cols = 2048;

    std::vector<EmbeddedFile>& folder = folders.emplace_back();
    int edits = 0;
    for (const EmbeddedFile& file : ops::shipped_files()) {
      edits += static_cast<int>(contains(file.text, from));
      folder.push_back({file.path, texts.emplace_back(replace_all(std::string(file.text), from, to))});
    }
    EXPECT_GT(edits, 0) << "the kernels no longer have: " << from;

    std::vector<float> ramp(std::size_t{rows} * cols);
    std::iota(ramp.begin(), ramp.end(), 1.0F);
    const DeviceBuffer<float> x(runtime, ramp);
    DeviceBuffer<float> y(runtime, ramp.size());

    // A call on other memory tells the name of the kernel.
    DeviceBuffer<float> other(runtime, ramp.size());
    ops::rms_norm(runtime, {.x = x.view({rows, cols}), .y = other.view({rows, cols})});
    const ops::KernelName kernel = kernels_asked_of(runtime).at(0);

    NormForwardParams params{};
    params.x = x.data();
    params.y = y.data();
    params.rows = rows;
    params.x_stride = params.y_stride = cols;
    params.eps = 1e-5F;
    runtime.program(Source::embedded(folder, kernel.file().path), kernel.file().options())
        .kernel<void(NormForwardParams)>(kernel.text())
        .launch(ops::plan_fixed_width({{rows}, cols, 4}, 1, {}).launch_config(rows, cols), params);
    return y.to_vector();
  }

  std::vector<float> intact() { return norm_with("#pragma once", "#pragma once"); }

  std::deque<std::string> texts;
  std::deque<std::vector<EmbeddedFile>> folders;
};

TEST_F(HarnessTest, RunsTheIntactKernel) {
  const double mean_square = 2049.0 * 4097.0 / 6;
  EXPECT_NEAR(intact().at(2047), 2048 / std::sqrt(mean_square), 1e-6);
}

TEST_F(HarnessTest, CatchesAWrongIndex) {
  EXPECT_NE(norm_with("warp_totals[warp]", "warp_totals[warp - 1]"), intact());
}

TEST_F(HarnessTest, CatchesARemovedBarrier) {
  EXPECT_TRUE(std::isnan(norm_with("__syncthreads();", "").front()));
}

TEST_F(HarnessTest, StopsAtAnAccessPastAnAllocation) {
  EXPECT_EXIT(norm_with("index * params.y_stride", "index * params.y_stride + 4"),
              testing::KilledBySignal(SIGSEGV), "");
}

TEST_F(HarnessTest, StopsAtAMisalignedAccess) {
  const auto trapped = [](int status) {
    return WIFSIGNALED(status) && (WTERMSIG(status) == SIGILL || WTERMSIG(status) == SIGTRAP);
  };
  EXPECT_EXIT(norm_with("index * params.x_stride", "index * (params.x_stride - 1)"), trapped, "");
}

TEST_F(HarnessTest, StopsAtAShuffleThatALaneSkips) {
  EXPECT_DEATH(norm_with("Layout::team(cols) < rows", "threadIdx.x != 5"), "never reach");
}

TEST_F(HarnessTest, CatchesEitherMissingWaitInACluster) {
  if (runtime.devices().front().capability_major < 9) {
    GTEST_SKIP() << "needs a GPU with clusters";
  }
  const auto exchange = [&](const std::string& kernel) {
    std::vector<EmbeddedFile>& folder =
        folders.emplace_back(ops::shipped_files().begin(), ops::shipped_files().end());
    folder.push_back({"exchange.cu", R"(
      #include "common/mailbox.cuh"
      template <bool AwaitsStart, bool AwaitsStore>
      __global__ void exchange(float* received) {
        __shared__ float box;
        __shared__ kiln::Mailbox mailbox;
        mailbox.open();
        if (AwaitsStart) kiln::ptx::await_cluster_start();
        mailbox.send(0, &box, 1 - blockIdx.x, blockIdx.x);
        if (!AwaitsStore) received[blockIdx.x] = box;
        mailbox.receive(0, 1);
        if (AwaitsStore) received[blockIdx.x] = box;
      })"});
    DeviceBuffer<float> received(runtime, 2);
    runtime.program(Source::embedded(folder, "exchange.cu"))
        .kernel<void(float*)>(kernel)
        .launch({.grid = 2, .cluster = 2}, received.data());
    return received.to_vector();
  };

  EXPECT_EQ(exchange("exchange<true, true>"), (std::vector<float>{1, 0}));
  EXPECT_TRUE(std::isnan(exchange("exchange<true, false>").front()));
  EXPECT_DEATH(exchange("exchange<false, true>"), "may not be running");
}

TEST_F(HarnessTest, CatchesEachMissingWaitOfAPipelineThatFeedsWgmma) {
  const auto square = [&](const std::string& kernel) {
    std::vector<EmbeddedFile>& folder =
        folders.emplace_back(ops::shipped_files().begin(), ops::shipped_files().end());
    folder.push_back({"square.cu", R"(
      #include "common/pipeline.cuh"
      #include "common/warpgroup_product.cuh"
      using namespace kiln;
      template <bool AwaitsLoad, bool AwaitsProduct, int ExtraBytes>
      __global__ void square(const void* ones, float* out) {
        struct Shared { SharedTile<64, 64> tile; Pipeline<1> loads; };
        Shared& shared = *reinterpret_cast<Shared*>(ptx::aligned_shared_memory());
        if (threadIdx.x == 0) {
          shared.loads.initialise(1, 1);
          ptx::Barrier& arrival = shared.loads.acquire(0);
          ptx::arrive_and_expect(arrival, sizeof shared.tile + ExtraBytes);
          ptx::load_bytes(&shared.tile, ones, sizeof shared.tile, arrival);
        }
        __syncthreads();
        if (AwaitsLoad) shared.loads.await(0);
        Sums<64> sums;
        start_multiply<f16, 64, Result::replaces>(sums, shared.tile.rows_from(0), shared.tile.cols_from(0));
        if (!AwaitsProduct) *out = sums.values[0];
        finish_products<0>(sums);
        if (AwaitsProduct) *out = sums.values[0];
      })"});
    const DeviceBuffer<Half> ones(runtime, std::vector(std::size_t{64} * 64, Half(1)));
    DeviceBuffer<float> out(runtime, 1);
    runtime.program(Source::embedded(folder, "square.cu"))
        .kernel<void(const void*, float*)>(kernel)
        .launch({.block = 128, .shared_bytes = 9216}, ones.data(), out.data());
    return out.to_vector().front();
  };

  EXPECT_EQ(square("square<true, true, 0>"), 64);
  EXPECT_TRUE(std::isnan(square("square<false, true, 0>")));
  EXPECT_TRUE(std::isnan(square("square<true, false, 0>")));
  EXPECT_DEATH(square("square<true, true, 16>"), "or at such a barrier");
}

TEST_F(HarnessTest, HasAtomicsAcrossBlocks) {
  const auto count =
      runtime
          .program(Source::text("template <int Step> __global__ void count(int* n) { atomicAdd(n, Step); }"))
          .kernel<void(int*)>("count<2>");
  DeviceBuffer<int> total(runtime, std::vector{0});
  count.launch({.grid = {3, 2}, .block = {40, 2}}, total.data());
  EXPECT_EQ(total.to_vector().front(), 2 * 6 * 80);
}

}  // namespace
}  // namespace kiln::test
