#include <cstring>

#include "c_api/c_test.hpp"

namespace kiln::test {
namespace {

class TensorMapTest : public CInterfaceTest {
 protected:
  template <class Map>
  static stand_in::TensorMap decoded(const Map& map) {
    stand_in::TensorMap fields{};
    std::memcpy(static_cast<void*>(&fields), &map, sizeof fields);
    return fields;
  }

  testing::AssertionResult refuses(const ConstTensor& tensor, const TensorMapOptions& given,
                                   std::string_view reason) {
    return fails([&] { make_tensor_map(runtime, tensor, given); }, ErrorCode::invalid_argument, {reason});
  }
};

TEST_F(TensorMapTest, GivesTheDriverTheAxesFromTheDenseOneOnAndTheStridesInBytes) {
  DeviceBuffer<Half> memory(runtime, 4096);
  const ConstTensor tensor(memory.data(), DType::f16, {3, 10, 100}, {1280, 128, 1});
  const stand_in::TensorMap map = decoded(make_tensor_map(runtime, tensor,
                                                          {.box = {1, 8, 32},
                                                           .steps = {1, 2, 1},
                                                           .swizzle_bytes = 64,
                                                           .l2_promotion_bytes = 256,
                                                           .fills_with_nan = true}));

  EXPECT_EQ(map.address, memory.data());
  EXPECT_EQ(map.type, CU_TENSOR_MAP_DATA_TYPE_FLOAT16);
  EXPECT_EQ(map.sizes, (std::array<std::uint64_t, 5>{100, 10, 3}));
  EXPECT_EQ(map.stride_bytes, (std::array<std::uint64_t, 4>{256, 2560}));
  EXPECT_EQ(map.box, (std::array<std::uint16_t, 5>{32, 8, 1}));
  EXPECT_EQ(map.steps, (std::array<std::uint16_t, 5>{1, 2, 1}));
  EXPECT_EQ(map.swizzle, CU_TENSOR_MAP_SWIZZLE_64B);
  EXPECT_EQ(map.promotion, CU_TENSOR_MAP_L2_PROMOTION_L2_256B);
  EXPECT_EQ(map.fill, CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA);
}

TEST_F(TensorMapTest, ARaggedOneHasATilesRowsAndTwoAxesThatReachEveryAddress) {
  DeviceBuffer<Half> memory(runtime, 4096);
  const ConstTensor tensor(memory.data(), DType::f16, {3, 10, 100}, {1280, 128, 1});
  const stand_in::TensorMap map = decoded(make_ragged_tensor_map(runtime, tensor, {.box = {16, 32}}));
  EXPECT_EQ(map.address, memory.data());
  EXPECT_EQ(map.sizes, (std::array<std::uint64_t, 5>{100, 16, 1 << 30, 1 << 30}));
  EXPECT_EQ(map.stride_bytes, (std::array<std::uint64_t, 4>{256, 16, 1ULL << 34U}));
  EXPECT_EQ(map.box, (std::array<std::uint16_t, 5>{32, 16, 1, 1}));

  EXPECT_TRUE(fails([&] { make_ragged_tensor_map(runtime, tensor, {.box = {1, 16, 32}}); },
                    ErrorCode::invalid_argument, {"a ragged map needs rows and columns"}));
}

TEST_F(TensorMapTest, NamesEachRuleThatIsBroken) {
  DeviceBuffer<int> memory(runtime, 4096);
  const ConstTensor square(memory.data(), DType::i32, {64, 64});
  EXPECT_TRUE(refuses(square, {.box = {8}}, "the tensor has 2 axes"));
  EXPECT_TRUE(refuses(square, {.box = {257, 8}}, "257 elements on axis 0"));
  EXPECT_TRUE(refuses(square, {.box = {8, 3}}, "has 12 bytes"));
  EXPECT_TRUE(refuses(square, {.box = {256, 256}}, "of shared memory"));
  EXPECT_TRUE(refuses(square, {.box = {8, 8}, .steps = {9, 1}}, "step on axis 0 is 9"));
  EXPECT_TRUE(refuses(square, {.box = {8, 16}, .swizzle_bytes = 32}, "of the swizzle"));
  EXPECT_TRUE(refuses(square, {.box = {8, 8}, .swizzle_bytes = 48}, "0, 32, 64 or 128"));
  EXPECT_TRUE(refuses(square, {.box = {8, 8}, .fills_with_nan = true}, "NaN"));
  EXPECT_TRUE(refuses({memory.data() + 1, DType::i32, {8, 8}}, {.box = {8, 8}}, "starts 4 bytes past"));
  EXPECT_TRUE(refuses({memory.data(), DType::i32, {8, 9}}, {.box = {8, 8}}, "axis 0 has a stride of 9"));
  EXPECT_TRUE(refuses({memory.data(), DType::i32, {8, 8}, {1, 8}}, {.box = {8, 8}}, "must be dense"));
  EXPECT_TRUE(refuses({memory.data(), DType::i32, {0, 8}}, {.box = {8, 8}}, "axis 0 has 0 elements"));
}

TEST_F(TensorMapTest, IsMadeThroughCForDoublesToo) {
  DeviceBuffer<double> memory(runtime, 64);
  std::array<std::int64_t, 2> shape = {8, 8};
  const std::array<std::int64_t, 2> box = {4, 2};
  const kiln_tensor tensor{memory.data(), 2, 0, 2, {2, 64, 1}, shape.data(), nullptr, 0};
  auto given = sized<kiln_tensor_map_options>();
  given.box = box.data();
  given.axis_count = box.size();

  kiln_tensor_map map{};
  ASSERT_TRUE(succeeds(kiln_tensor_map_encode(c_runtime.get(), &tensor, &given, {}, &map)));
  EXPECT_EQ(decoded(map).stride_bytes.front(), 64);
  EXPECT_EQ(decoded(map).box, (std::array<std::uint16_t, 5>{2, 4}));

  given.box = nullptr;
  EXPECT_TRUE(is_invalid(kiln_tensor_map_encode(c_runtime.get(), &tensor, &given, {}, &map), {"box"}));
}

}  // namespace
}  // namespace kiln::test
