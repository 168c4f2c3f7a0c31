// Offsets of over 2^34 bytes fit neither 32 bits nor the lower coordinate of a ragged tensor map.
#include <kiln/ops/attention.hpp>
#include <kiln/ops/copy.hpp>

#include "support/gpu.hpp"
#include "support/values.hpp"

namespace kiln::test {
namespace {

class HugeAttentionTest : public GpuTest {
 protected:
  static constexpr Dims shape = {2, 1, 200, 64};
  static constexpr std::int64_t sample_size = std::int64_t{200} * 64;
  static constexpr int inputs = 4;
  static constexpr int tensors = 9;

  /// Runs all three operations with samples that lie `stride` elements apart, and returns all their tensors.
  std::vector<std::int16_t> results(std::int64_t stride, bool portable) {
    std::mt19937 random(1);
    std::vector<Half> drawn;
    std::ranges::transform(normal_values(random, 2 * sample_size * inputs), std::back_inserter(drawn),
                           [](double it) { return Half(static_cast<float>(it)); });
    const DeviceBuffer<Half> dense(runtime, drawn);
    DeviceBuffer<Half> memory(runtime, stride + tensors * sample_size);
    const auto first = [&](int count) {
      return Tensor(memory.data(), {2, count * sample_size}, {stride, 1});
    };
    const auto at = [&](int i) { return Tensor(memory.data() + i * sample_size, shape, {stride, 0, 64, 1}); };
    ops::copy(runtime, {dense.view({2, inputs * sample_size}), first(inputs)});

    DeviceBuffer<float> statistics(runtime, 800);
    const Tensor saved = statistics.view({2, 1, 200, 2});
    const DeviceBuffer<int> lengths(runtime, std::vector{200, 150});
    const ops::AttentionOptions given{.key_lengths = lengths.view({2}), .portable = portable};
    ops::attention(runtime, {at(0), at(1), at(2), at(4), saved, given});
    ops::attention_backward(runtime, {at(3), at(0), at(1), at(2), at(4), saved, at(5), at(6), at(7), given});
    ops::attention_decode(runtime, {at(0), at(1), at(2), lengths.view({2}), {}, at(8)});

    DeviceBuffer<std::int16_t> bits(runtime, 2 * sample_size * tensors);
    ops::copy(runtime, {first(tensors), Tensor(bits.data(), DType::f16, {2, tensors * sample_size})});
    return bits.to_vector();
  }
};

TEST_F(HugeAttentionTest, SamplesThatLieFarApartGiveTheSameBits) {
  if (runtime.devices().front().memory_bytes < 20ULL << 30U) {
    GTEST_SKIP() << "needs 20 GiB of device memory";
  }
  for (const bool portable : {false, true}) {
    EXPECT_TRUE(results((std::int64_t{1} << 33U) + 4096, portable) ==
                results(tensors * sample_size, portable));
  }
}

}  // namespace
}  // namespace kiln::test
