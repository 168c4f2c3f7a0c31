#include <map>

#include <kiln/ops/copy.hpp>

#include "ops/copy/plan.hpp"
#include "ops/copy/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

constexpr std::array types_of_each_size = {DType::u8, DType::bf16, DType::f32, DType::i64};

/// Holds random bytes on the host and the device, with a tensor among them. The allocation ends with the
/// tensor's last element, so that the harness traps at any access past it.
class RandomTensor {
 public:
  RandomTensor(Runtime& runtime, DType dtype, const Layout& layout, std::int64_t misalignment, unsigned seed)
      : dtype_(dtype), layout_(layout) {
    const auto [lowest, highest] = std::ranges::minmax(element_offsets(layout));
    const auto bytes = static_cast<std::int64_t>(size_of(dtype));
    first_byte_ = (misalignment - lowest) * bytes;

    std::minstd_rand random(seed);
    host.resize(first_byte_ + (highest + 1) * bytes);
    std::ranges::generate(host, [&] { return static_cast<unsigned char>(random()); });
    device = DeviceBuffer<unsigned char>(runtime, host);
  }

  Tensor on_host() { return {host.data() + first_byte_, dtype_, layout_.shape(), layout_.strides()}; }
  Tensor on_device() { return {device.data() + first_byte_, dtype_, layout_.shape(), layout_.strides()}; }

  std::vector<unsigned char> host;
  DeviceBuffer<unsigned char> device;

 private:
  DType dtype_;
  Layout layout_;
  std::int64_t first_byte_;
};

class StridedCopyTest : public OperationTest {
 protected:
  /// Copies with the first elements so far from aligned addresses, and compares every byte of both
  /// allocations.
  void verify(DType dtype, const Dims& shape, const Dims& from_strides, const Dims& to_strides,
              std::int64_t from_misalignment = 0, std::int64_t to_misalignment = 0) {
    SCOPED_TRACE(formatted("{} {} from {} + {} to {} + {}", name_of(dtype), testing::PrintToString(shape),
                           testing::PrintToString(from_strides), from_misalignment,
                           testing::PrintToString(to_strides), to_misalignment));
    RandomTensor from(runtime, dtype, {shape, from_strides}, from_misalignment, 1);
    RandomTensor to(runtime, dtype, {shape, to_strides}, to_misalignment, 2);
    run(ops::copy, {from.on_device(), to.on_device()});

    reference_copy(from.on_host(), to.on_host());
    ASSERT_TRUE(to.device.to_vector() == to.host);
    ASSERT_TRUE(from.device.to_vector() == from.host);

    const ops::CopyLaunch launch = ops::plan_copy(ops::CopyLayout::of(from.on_device(), to.on_device()));
    ++kernel_uses[{launch.params.index(), launch.element_bytes, launch.access_elements}];
  }

  /// Returns a shape of about `elements` at most. If `aligned`, its long axes are multiples of 16.
  std::vector<std::int64_t> any_shape(std::int64_t elements, bool aligned) {
    std::vector<std::int64_t> shape(one_in(4) ? below(Dims::max_rank + 1) : 2 + below(2));
    for (std::int64_t& size : shape) {
      size = 1 + below(shape.size() > 4 || one_in(4) ? 4 : std::min<std::int64_t>(elements, 300));
      size = aligned && size > 8 ? (size + 15) / 16 * 16 : size;
      elements = std::max<std::int64_t>(elements / size, 1);
    }
    return shape;
  }

  /// Returns the strides of a tensor that may be permuted. Unless it `is_dense`, it may also be padded,
  /// stepped and reversed, and expanded if it `is_source`.
  Dims any_strides(const std::vector<std::int64_t>& shape, bool is_dense, bool is_source) {
    std::vector<std::size_t> order(shape.size());
    std::iota(order.rbegin(), order.rend(), 0);
    for (std::size_t i = one_in(2) ? order.size() : 0; i > 1; --i) {
      std::swap(order[i - 1], order[below(static_cast<std::int64_t>(i))]);
    }

    const auto sometimes = [&] { return !is_dense && one_in(5); };
    std::vector<std::int64_t> strides(shape.size());
    std::int64_t next = 1;
    for (const std::size_t axis : order) {
      if (is_source && sometimes()) {
        continue;
      }
      next = next * (sometimes() ? 2 : 1) + (sometimes() ? below(17) : 0);
      strides[axis] = sometimes() ? -next : next;
      next *= shape[axis];
    }
    return strides;
  }

  std::map<std::tuple<std::size_t, int, int>, int> kernel_uses;
};

TEST_F(StridedCopyTest, RandomLayoutsMatchTheReferenceOnEveryKernel) {
  for (const DType dtype : types_of_each_size) {
    for (int trial = 0; trial < scaled(500, 200) && !HasFailure(); ++trial) {
      const bool aligned = one_in(2);
      const std::vector<std::int64_t> shape = any_shape(scaled(200'000, 10'000), aligned);
      const Dims from_strides = any_strides(shape, one_in(2), true);
      const Dims to_strides = any_strides(shape, one_in(2), false);
      const std::int64_t from_misalignment = aligned ? 0 : below(16);
      verify(dtype, shape, from_strides, to_strides, from_misalignment, aligned ? 0 : below(16));
    }
  }

  // Each size has four kernels, and all share the one for whole vectors.
  EXPECT_EQ(kernel_uses.size(), 4 * types_of_each_size.size() + 1);
}

TEST_F(StridedCopyTest, TransposesMatricesOfSeveralTilesEachWay) {
  for (const DType dtype : types_of_each_size) {
    verify(dtype, {272, 304}, {1, 272}, {304, 1});
    verify(dtype, {259, 261}, {1, 259}, {261, 1});
  }
}

TEST_F(StridedCopyTest, MovesFewChannelsBetweenFirstAndLast) {
  for (const DType dtype : types_of_each_size) {
    for (const int channels : {2, 3, 4, 7}) {
      for (const int pixels : {501, 16 * 517}) {
        const Dims shape = {2, channels, pixels};
        const Dims first = {channels * pixels, pixels, 1};
        const Dims last = {channels * pixels, 1, channels};
        verify(dtype, shape, first, last);
        verify(dtype, shape, last, first);
      }
    }
  }
}

TEST_F(StridedCopyTest, KeepsWithinRowsAtEveryAlignment) {
  for (int misalignment = 0; misalignment < 16; ++misalignment) {
    for (const int cols : {64, 65, 79}) {
      verify(DType::u8, {3, cols}, {cols, 1}, {96, 1}, 1, misalignment);
    }
  }
}

TEST_F(StridedCopyTest, ReadsASourceWhoseElementsOverlap) {
  verify(DType::f32, {100, 40}, {1, 1}, {40, 1});
  verify(DType::f32, {100, 40}, {1, 3}, {40, 1});
  verify(DType::f32, {100, 40}, {0, 0}, {40, 1});
}

TEST_F(StridedCopyTest, CopiesBetweenColumnsOfOneMatrix) {
  DeviceBuffer<std::int32_t> matrix(runtime, {1, 2, 3, 4, 5, 6, 7, 8});
  run(ops::copy, {ConstTensor(matrix.data(), {2, 2}, {4, 1}), Tensor(matrix.data() + 2, {2, 2}, {4, 1})});
  EXPECT_EQ(matrix.to_vector(), (std::vector{1, 2, 1, 2, 5, 6, 5, 6}));
}

}  // namespace
}  // namespace kiln::test
