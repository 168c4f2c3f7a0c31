#include <kiln/ops/decode_linear.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

using DecodeLinearCheckTest = CheckTest;

TEST_F(DecodeLinearCheckTest, RefusesANormWithOtherParametersThanItsOwnAndAnOutputInPlace) {
  using Args = ops::DecodeLinearArgs;
  const Args good{.x = at(0, {1, 8}), .weight = at(100, {8, 8}), .y = at(200, {1, 8})};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("decode_linear", [&] { ops::decode_linear(runtime, args); }, message);
  };
  const Args weighted = with(good, &Args::norm_weight, at(300, {8}));
  EXPECT_TRUE(refuses(with(good, &Args::norm, ops::InputNorm::rms), "needs norm_weight"));
  EXPECT_TRUE(refuses(weighted, "leave both out"));
  EXPECT_TRUE(refuses(with(weighted, &Args::norm, ops::InputNorm::layer), "needs norm_bias"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(0, {1, 8})), "y overlaps x"));
}

}  // namespace
}  // namespace kiln::test
