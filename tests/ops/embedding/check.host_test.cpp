#include <kiln/ops/embedding.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

using EmbeddingCheckTest = CheckTest;

TEST_F(EmbeddingCheckTest, RefusesTensorsThatDoNotMatch) {
  using Args = ops::EmbeddingArgs;
  const Args good{.ids = at(0, DType::i32, {3}), .table = at(100, {5, 4}), .y = at(200, {3, 4})};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("embedding", [&] { ops::embedding(runtime, args); }, message);
  };
  EXPECT_TRUE(refuses(with(good, &Args::ids, at(0, {3})), "ids is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(200, {3, 5})), "[3, 5]"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(104, {3, 4})), "y overlaps table"));
}

TEST_F(EmbeddingCheckTest, ThePaddingIdMustNameAnEntry) {
  const ops::EmbeddingBackwardArgs args{
      .dy = at(200, {3, 4}), .ids = at(0, DType::i32, {3}), .dtable = at(100, {5, 4}), .padding_id = 5};
  EXPECT_TRUE(
      refused("embedding_backward", [&] { ops::embedding_backward(runtime, args); }, "padding_id is 5"));
}

}  // namespace
}  // namespace kiln::test
