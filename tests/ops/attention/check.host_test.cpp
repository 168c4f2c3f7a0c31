#include <cmath>

#include <kiln/ops/attention.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

class AttentionCheckTest : public CheckTest {
 protected:
  testing::AssertionResult refuses(const ops::AttentionArgs& args, std::string_view message) {
    return refused("attention", [&] { ops::attention(runtime, args); }, message);
  }

  testing::AssertionResult refuses_options(const ops::AttentionOptions& given, std::string_view message) {
    return refuses({.q = q, .k = k, .v = k, .o = o, .options = given}, message);
  }

  testing::AssertionResult refuses_decoding(const ops::AttentionDecodeArgs& args, std::string_view message) {
    return refused("attention_decode", [&] { ops::attention_decode(runtime, args); }, message);
  }

  Tensor halves(int offset, const Dims& shape) { return at(offset, DType::f16, shape); }
  Tensor integers(const Dims& shape) { return at(900, DType::i32, shape); }

  Tensor q = halves(0, {2, 4, 3, 8});
  Tensor k = halves(200, {2, 2, 5, 8});
  Tensor o = halves(400, {2, 4, 3, 8});
};

TEST_F(AttentionCheckTest, RefusesTensorsThatDoNotMatch) {
  EXPECT_TRUE(refuses({at(0, {2, 4, 3, 8}), k, k, o}, "q is f32, but must be f16 or bf16"));
  EXPECT_TRUE(refuses({q, at(200, DType::bf16, k.shape()), k, o}, "k is bf16, but q is f16"));
  EXPECT_TRUE(refuses({q, k, halves(300, {2, 2, 4, 8}), o},
                      "v has the shape [2, 2, 4, 8], but must be [2, 2, 5, 8]"));
  EXPECT_TRUE(refuses({q, k, k, q}, "o overlaps q"));

  const auto with_keys = [&](const Dims& shape) {
    return ops::AttentionArgs{q, halves(200, shape), halves(200, shape), o};
  };
  EXPECT_TRUE(refuses(with_keys({2, 3, 5, 8}), "q has 4 heads, which must be a multiple of the 3 of k"));
  EXPECT_TRUE(refuses(with_keys({2, 0, 5, 8}), "multiple of the 0 of k"));
  EXPECT_TRUE(refuses(with_keys({1, 2, 5, 8}), "k has a batch of 1, but q has one of 2"));
  EXPECT_TRUE(refuses(with_keys({4, 5, 8}),
                      "k has the shape [4, 5, 8], but must be [batch, heads, length, head size]"));
}

TEST_F(AttentionCheckTest, RefusesWhatIsPastItsLimits) {
  const Tensor wide = halves(0, {1, 1, 1, 264});
  EXPECT_TRUE(refuses({wide, wide, wide, halves(400, wide.shape())},
                      "a head has 264 elements, but must have 1 to 256"));

  const ConstTensor endless(k.data(), DType::f16, {2, 2, 1 << 30, 8}, {0, 0, 0, 1});
  EXPECT_TRUE(refuses({q, endless, endless, o}, "k has a length of 1073741824, but may have at most 2^29"));
}

TEST_F(AttentionCheckTest, RefusesOptionsThatMakeNoSense) {
  for (const float scale : {0.0F, -1.0F, NAN}) {
    EXPECT_TRUE(refuses_options({.scale = scale}, "but must be from 1e-30 to 1e30"));
  }
  EXPECT_TRUE(refuses_options({.dropout = {.chance = 1.5F}}, "dropout is 1.5, but must be from 0 to 1"));
  EXPECT_TRUE(refuses_options({.causal = true, .window_left = -1}, "the window is empty"));
  EXPECT_TRUE(refuses_options({.mask = at(600, DType::bf16, {3, 5})}, "mask is bf16, but must be u8 or f16"));
  EXPECT_TRUE(refuses_options({.mask = halves(600, {2, 5})}, "broadcast against the scores' [2, 4, 3, 5]"));
  EXPECT_TRUE(refuses_options({.mask = halves(600, {3, 1})}, "must have each key"));
  EXPECT_TRUE(
      refuses_options({.key_lengths = integers({3})}, "key_lengths has 3 elements, but q has a batch of 2"));
  EXPECT_TRUE(refuses_options({.key_offsets = integers({3})}, "query_offsets must be too"));
  EXPECT_TRUE(refuses_options({.query_offsets = integers({0})}, "query_offsets is empty"));
  EXPECT_TRUE(refuses_options({.query_offsets = integers({3})},
                              "[tokens, heads, head size], since there are offsets"));
  EXPECT_TRUE(refuses_options({.key_lengths = integers({2}), .query_offsets = integers({3})},
                              "neither mask nor key_lengths"));
}

TEST_F(AttentionCheckTest, RefusesACacheThatDoesNotFitTheQueries) {
  const Tensor pages = halves(200, {3, 2, 5, 8});
  EXPECT_TRUE(refuses_decoding({.q = q, .k = k, .v = k, .o = o}, "lengths is required"));
  EXPECT_TRUE(
      refuses_decoding({q, k, k, integers({3}), {}, o}, "lengths has 3 elements, but q has a batch of 2"));
  EXPECT_TRUE(refuses_decoding({q, pages, pages, integers({2}), {}, o}, "A paged cache needs a page_table"));
  EXPECT_TRUE(refuses_decoding({q, pages, pages, integers({2}), integers({3, 4}), o},
                               "page_table has the shape [3, 4]"));
  EXPECT_TRUE(
      refuses_decoding({q, k, k, integers({2}), {}, o, {}, -1}, "window_left is -1, but must be at least 0"));
}

}  // namespace
}  // namespace kiln::test
