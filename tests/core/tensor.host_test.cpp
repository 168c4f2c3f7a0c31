#include <vector>

#include <kiln/tensor.hpp>

#include "support/errors.hpp"

namespace kiln::test {
namespace {

static_assert(std::is_convertible_v<Tensor, ConstTensor>);
static_assert(!std::is_convertible_v<ConstTensor, Tensor>);
static_assert(!std::is_constructible_v<Tensor, const float*, Dims>);
static_assert(!std::is_constructible_v<Tensor, double*, Dims>);
static_assert(dtype_of<const __nv_bfloat16> == DType::bf16);

TEST(Tensor, IsDenseAndRowMajorByDefault) {
  Half element{};
  const ConstTensor tensor = Tensor(&element, {std::size_t{2}, 3, 4LL});

  EXPECT_TRUE(tensor.has_value());
  EXPECT_EQ(tensor.dtype(), DType::f16);
  EXPECT_EQ(tensor.size(), 24);
  EXPECT_EQ(tensor.strides(), Dims(12, 4, 1));
  EXPECT_FALSE(ConstTensor(Tensor()).has_value());
}

TEST(Tensor, RefusesImpossibleLayouts) {
  constexpr auto invalid = ErrorCode::invalid_argument;
  EXPECT_TRUE(fails([] { Layout(Dims(2, -1)); }, invalid, {"[2, -1]", "negative"}));
  EXPECT_TRUE(fails([] { Layout(Dims(1LL << 40, 1LL << 40)); }, invalid, {"more elements"}));
  EXPECT_TRUE(fails([] { Layout({2, 3}, {1}); }, invalid, {"2 axes", "[1] have 1"}));
  EXPECT_TRUE(fails([] { Layout({3, 3}, {1LL << 62, 1}); }, invalid, {"reaches further"}));
  EXPECT_TRUE(fails([] { Dims(std::vector<std::int64_t>(9)); }, invalid, {"8 axes", "has 9"}));
}

}  // namespace
}  // namespace kiln::test
