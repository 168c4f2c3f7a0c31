#include <kiln/ops/decode_linear.hpp>

#include "ops/dense/reference.hpp"
#include "ops/extremes/extremes.hpp"
#include "ops/norm/reference.hpp"

namespace kiln::test {
namespace {

using ops::InputNorm;

const Covered covered_decode_linear = {"decode_linear"};

struct TokenLayerCase {
  std::int64_t inputs;
  InputNorm norm = InputNorm::none;
  bool is_gated = false;
  DType dtype = DType::bf16;
  DType result = dtype;  ///< of x and y
};

class DecodeLinearTest : public ExtremeValuesTest {
 protected:
  void verify(const TokenLayerCase& it, const Values& rows) {
    SCOPED_TRACE(formatted("{} inputs, norm {}", it.inputs, static_cast<int>(it.norm)));
    const std::int64_t outputs = 1 + below(scaled(700, 20));
    const std::int64_t count = std::ssize(rows) / it.inputs;
    const double spread = 1 / std::sqrt(it.inputs);
    Matrix x = holding(it.result, it.inputs, rows);
    Matrix weight = holding(it.dtype, it.inputs, draw(outputs * it.inputs, 0, spread), anywhere(true));
    Matrix gate = holding(it.dtype, it.inputs, draw(outputs * it.inputs, 0, spread));
    Matrix bias = holding(it.dtype, draw(outputs));
    Matrix scales = holding(it.dtype, draw(it.inputs, 1, 0.2));
    Matrix shifts = holding(it.dtype, it.norm == InputNorm::layer ? draw(it.inputs) : Values(it.inputs));
    Matrix y = holding(it.result, outputs, draw(count * outputs), anywhere(false));
    const Values before = y.read();
    const auto activation = it.is_gated ? ops::Activation::silu : ops::Activation::gelu_tanh;
    run(ops::decode_linear,
        {x.tensor(), weight.tensor(), bias.vector(), it.is_gated ? gate.tensor() : Tensor(), y.tensor(),
         y.tensor(), activation, it.norm, it.norm != InputNorm::none ? scales.vector() : Tensor(),
         it.norm == InputNorm::layer ? shifts.vector() : Tensor(), 1e-5F, it.inputs % 512 == 0});

    const NormReference norm{it.norm == InputNorm::layer ? Norm::layer : Norm::rms, scales.read(),
                             shifts.read()};
    const Results n = it.norm == InputNorm::none ? exactly(x.read()) : norm.forward(x.read()).y;
    const auto product = [&](const Values& matrix) {
      return tabulate(count * outputs, [&](std::size_t i) {
        return sum(tabulate(it.inputs, [&](std::size_t col) {
          return n[i / outputs * it.inputs + col] * matrix[i % outputs * it.inputs + col];
        }));
      });
    };
    const Results z = with_bias(product(weight.read()), bias.read());
    const Results gated = activated(activation, it.is_gated ? product(gate.read()) : z, DType::f32);
    EXPECT_TRUE(y.holds(
        tabulate(z.size(), [&](auto i) { return (it.is_gated ? gated[i] * z[i] : gated[i]) + before[i]; })));
  }
};

TEST_F(DecodeLinearTest, FollowsTheFormulaInOneRoundOfLoadsAndInSeveral) {
  for (const TokenLayerCase& it :
       {TokenLayerCase{1}, TokenLayerCase{576, InputNorm::rms, true},
        TokenLayerCase{768, InputNorm::layer, false, DType::bf16, DType::f32},
        TokenLayerCase{2048, InputNorm::rms}, TokenLayerCase{4096, InputNorm::rms, true},
        TokenLayerCase{5120, InputNorm::layer, true, DType::f16}, TokenLayerCase{14336},
        TokenLayerCase{1001, InputNorm::layer, true, DType::f32}}) {
    verify(it, draw(2 * it.inputs));
  }
}

TEST_F(DecodeLinearTest, ItsNormTakesRowsOfAnyMagnitude) {
  constexpr std::array kinds = {Extreme::large, Extreme::huge,   Extreme::tiny,    Extreme::zeros,
                                Extreme::equal, Extreme::offset, Extreme::outlier, Extreme::near_largest};
  for (const InputNorm norm : {InputNorm::rms, InputNorm::layer}) {
    verify({256, norm, false, DType::f32}, extreme_rows(kinds, DType::f32, 16, 256));
  }
}

}  // namespace
}  // namespace kiln::test
