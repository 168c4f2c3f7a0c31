#include "ops/dense/steps.hpp"

#include <algorithm>
#include <deque>

#include "core/format.hpp"
#include "ops/choice.hpp"
#include "ops/dense/few_rows.hpp"

namespace kiln::test {
namespace {

using ops::Activation;

class DenseChoiceTest : public ChoiceTest {
 protected:
  DType same_or_f32(DType dtype) { return one_in(2) ? dtype : DType::f32; }

  /// Starts a call, and returns its rows. Half of the calls are aligned throughout.
  std::int64_t start_call() {
    memory_.clear();
    in_packs_ = one_in(2);
    return 1 + below(10);
  }

  std::int64_t small_width() { return (1 + below(4)) * (in_packs_ ? 8 : 3); }

  /// Returns a tensor of zeros. Its memory is real, because the stand-in's cuBLASLt multiplies on the host.
  Tensor zeros(DType dtype, const Dims& shape) {
    std::vector<float>& memory = memory_.emplace_back(Layout(shape).size() + 1);
    return {memory.data() + (in_packs_ ? 0 : below(2)), dtype, shape};
  }

 private:
  std::deque<std::vector<float>> memory_;
  bool in_packs_ = true;
};

TEST_F(DenseChoiceTest, ALayersKernelsCoverEveryShapeAndAlignment) {
  for (int trial = 0; trial < 300; ++trial) {
    const DType dtype = pick_type("dtype");
    const DType bias = pick_type("bias_dtype");
    const DType x = one_in(2) ? dtype : same_or_f32(dtype);
    const DType y = same_or_f32(dtype);
    warm("linear", {{"in_dtype", {std::string(name_of(x))}}, {"out_dtype", {std::string(name_of(y))}}});

    // cuBLASLt has no sigmoid, so each of these calls needs a kernel.
    const std::int64_t rows = start_call();
    const std::int64_t inputs = one_in(5) ? 0 : small_width();
    const std::int64_t outputs = small_width();
    const ops::LinearArgs args{.x = zeros(x, {rows, inputs}),
                               .weight = zeros(dtype, {outputs, inputs}),
                               .bias = zeros(bias, {outputs}),
                               .y = zeros(y, {rows, outputs}),
                               .activation = Activation::sigmoid};
    ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) { ops::linear(on, args, stream); }));
  }
}

TEST_F(DenseChoiceTest, SoDoThoseOfItsGradients) {
  for (int trial = 0; trial < 300; ++trial) {
    const DType dtype = pick_type("dtype");
    const DType bias = pick_type("bias_dtype");
    warm("linear_backward");

    // The first kernel applies a slope, adds to a 16-bit gradient, clears one, or finishes the sums of a dy.
    const std::int64_t some_rows = start_call();
    const std::int64_t rows = one_in(5) ? 0 : some_rows;
    const std::int64_t width = small_width();
    const auto layer = [&](Activation activation) -> ops::DenseLayer {
      return {.weight = zeros(dtype, {width, width}),
              .y = zeros(dtype, {rows, width}),
              .dweight = one_in(3) ? Tensor() : zeros(same_or_f32(dtype), {width, width}),
              .dbias = zeros(bias, {width}),
              .activation = activation};
    };
    const std::array layers = {layer(Activation::sigmoid),
                               layer(one_in(4) ? Activation::relu : Activation::none)};
    const ops::MlpBackwardArgs args{.dy = zeros(dtype, {rows, width}),
                                    .x = zeros(dtype, {rows, width}),
                                    .layers = layers,
                                    .accumulate = one_in(2)};
    ASSERT_TRUE(is_warm([&](Runtime& on, StreamRef stream) { ops::mlp_backward(on, args, stream); }));

    // The kernel that sums a bias gradient is never the first.
    const std::string bias_sum = formatted("kiln::sum_bias_gradient<kiln::{}>", name_of(bias));
    ASSERT_EQ(std::ranges::count(ops::dense_backward_kernels({dtype, dtype, dtype, bias}), bias_sum,
                                 &ops::KernelName::text),
              1);
  }
}

TEST_F(DenseChoiceTest, LeavesToCublasLtWhatThatDoesFaster) {
  ops::Gpu gpu{7, 5};
  const auto is_kilns = [&](DType dtype, std::int64_t rows, std::int64_t outputs, std::int64_t inputs,
                            ops::Accumulation accumulation = ops::Accumulation::f32) {
    const auto matrix = [&](std::int64_t m, std::int64_t n) {
      return ops::DenseMatrix::packed(nullptr, dtype, m, n);
    };
    return ops::has_few_rows(
        {matrix(rows, inputs), matrix(outputs, inputs).transposed(), matrix(rows, outputs)}, accumulation,
        gpu);
  };
  EXPECT_TRUE(is_kilns(DType::f16, 1, 4096, 14336));
  EXPECT_TRUE(is_kilns(DType::f16, 2, 4099, 4099));
  EXPECT_TRUE(is_kilns(DType::f16, 4, 50257, 768));
  EXPECT_TRUE(is_kilns(DType::f32, 8, 4096, 4096));
  EXPECT_FALSE(is_kilns(DType::f32, 8, 4096, 4096, ops::Accumulation::tf32));
  EXPECT_FALSE(is_kilns(DType::f32, 6, 4096, 14336));
  EXPECT_FALSE(is_kilns(DType::f16, 2, 14336, 4096));
  EXPECT_FALSE(is_kilns(DType::f16, 2, 4096, 14336));
  EXPECT_FALSE(is_kilns(DType::f16, 2, 4096, 14337));
  EXPECT_FALSE(is_kilns(DType::f16, 4, 4096, 4096));
  EXPECT_FALSE(is_kilns(DType::f16, 8, 768, 768));

  gpu = {8, 0};
  EXPECT_TRUE(is_kilns(DType::f16, 8, 768, 768));
  EXPECT_TRUE(is_kilns(DType::bf16, 16, 4096, 4096));
  EXPECT_TRUE(is_kilns(DType::f16, 16, 4096, 14337));
  EXPECT_FALSE(is_kilns(DType::f16, 17, 4099, 4099));
  EXPECT_TRUE(is_kilns(DType::f16, 2, 14336, 4096));
  EXPECT_TRUE(is_kilns(DType::f32, 16, 4096, 14336));
  EXPECT_FALSE(is_kilns(DType::f16, 8, 600, 8000));
  EXPECT_FALSE(is_kilns(DType::f32, 9, 4096, 4099));
}

}  // namespace
}  // namespace kiln::test
