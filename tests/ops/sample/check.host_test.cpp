#include <kiln/ops/sample.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

using SampleCheckTest = CheckTest;

TEST_F(SampleCheckTest, RefusesSettingsOutOfRangeAndRowsWithoutTokens) {
  using Args = ops::SampleArgs;
  const Args good{.logits = at(100, {2, 7}), .tokens = at(0, DType::i32, {2})};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("sample", [&] { ops::sample(runtime, args); }, message);
  };
  EXPECT_TRUE(refuses(with(good, &Args::temperature, -1), "temperature is -1"));
  EXPECT_TRUE(refuses(with(good, &Args::top_k, -1), "top_k is -1"));
  EXPECT_TRUE(refuses(with(good, &Args::top_p, 1.5F), "top_p is 1.5"));
  EXPECT_TRUE(refuses(with(good, &Args::logits, at(100, {2, 0})), "logits has 0 tokens"));
  EXPECT_TRUE(refuses(with(good, &Args::tokens, at(0, DType::i32, {3})), "tokens"));
}

}  // namespace
}  // namespace kiln::test
