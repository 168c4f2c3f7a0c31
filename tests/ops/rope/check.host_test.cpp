#include <kiln/ops/rope.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

class RopeCheckTest : public CheckTest {
 protected:
  using Args = ops::RopeArgs;

  testing::AssertionResult refuses(const Args& args, std::string_view message) {
    return refused("rope", [&] { ops::rope(runtime, args); }, message);
  }

  Args good{.x = at(0, {3, 2, 2, 8}), .y = at(100, {3, 2, 2, 8}), .angles = at(200, {3, 8})};
};

TEST_F(RopeCheckTest, RefusesTensorsThatDoNotMatchOrOverlap) {
  EXPECT_TRUE(refuses(with(good, &Args::x, at(0, {6, 2, 8})), "must be [positions, batch, heads, features]"));
  EXPECT_TRUE(refuses(with(good, &Args::x, {nullptr, DType::f32, {3, 2, 2, 8}}), "its pointer is null"));
  EXPECT_TRUE(refuses(with(good, &Args::y, {}), "y is required"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(100, DType::f16, {3, 2, 2, 8})), "y is f16, but x is f32"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(8, {3, 2, 2, 8})), "y overlaps x"));
  EXPECT_TRUE(refuses(with(good, &Args::y, at(0, {3, 2, 2, 8}, {16, 48, 8, 1})), "y overlaps x"));
  EXPECT_TRUE(
      refuses(with(good, &Args::y, at(100, {3, 2, 2, 8}, {32, 16, 4, 1})), "the elements of y overlap"));
}

TEST_F(RopeCheckTest, RefusesACacheThatDoesNotFit) {
  using Cached = ops::RopeAndCacheArgs;
  const Cached fitting{.k = at(0, {2, 1, 1, 8}),
                       .v = at(16, {2, 1, 1, 8}),
                       .position_ids = at(40, DType::i32, {2, 1}),
                       .k_cache = at(100, {2, 1, 4, 8}),
                       .v_cache = at(200, {2, 1, 4, 8})};
  const auto refuses_cache = [&](const Cached& args, std::string_view message) {
    return refused("rope_and_cache", [&] { ops::rope_and_cache(runtime, args); }, message);
  };
  EXPECT_TRUE(refuses_cache(with(fitting, &Cached::v_cache, fitting.k_cache), "overlaps"));
  EXPECT_TRUE(refuses_cache(with(fitting, &Cached::q, at(300, {2, 2, 1, 8})), "rotated_q"));
  EXPECT_TRUE(refuses_cache(
      with(with(fitting, &Cached::k_cache, at(100, {3, 1, 4, 8})), &Cached::v_cache, at(200, {3, 1, 4, 8})),
      "needs a page_table"));
}

TEST_F(RopeCheckTest, RefusesTablesThatDoNotFit) {
  const Args cached{.x = good.x, .y = good.y, .cos = at(200, {3, 8}), .sin = at(300, {3, 8})};
  EXPECT_TRUE(refuses(with(good, &Args::angles, {}), "either angles, or cos and sin, but has neither"));
  EXPECT_TRUE(refuses(with(good, &Args::pairing, static_cast<ops::Pairing>(2)),
                      "pairing is 2, but must be one of its"));
  EXPECT_TRUE(refuses(with(good, &Args::cos, cached.cos), "but has both"));
  EXPECT_TRUE(
      refuses(with(good, &Args::angles, at(200, DType::f16, {3, 8})), "angles is f16, but must be f32"));
  EXPECT_TRUE(
      refuses(with(good, &Args::angles, at(200, {3, 5})), "angles has 5 columns, but needs an even number"));
  EXPECT_TRUE(refuses(with(good, &Args::angles, at(200, {3, 10})), "x's 8 features"));
  EXPECT_TRUE(refuses(with(good, &Args::angles, at(200, {2, 8})), "angles has 2 positions, but x has 3"));
  EXPECT_TRUE(refuses(with(good, &Args::angles, at(190, {3, 8})), "y overlaps angles"));
  EXPECT_TRUE(refuses(with(good, &Args::angles, at(200, {3, 2, 8})), "must be [positions, features]"));
  EXPECT_TRUE(refuses(with(cached, &Args::sin, {}), "sin is required"));
  EXPECT_TRUE(refuses(with(cached, &Args::sin, at(300, {3, 4})), "sin has the shape [3, 4]"));
}

TEST_F(RopeCheckTest, RefusesOffsetsThatDoNotFit) {
  const Args packed{.x = at(0, {6, 2, 8}), .y = at(100, {6, 2, 8}), .angles = good.angles};
  EXPECT_TRUE(refuses(with(good, &Args::offsets, at(300, DType::i32, {3})),
                      "[tokens, heads, features] with offsets"));
  EXPECT_TRUE(
      refuses(with(packed, &Args::offsets, at(300, DType::i64, {3})), "offsets is i64, but must be i32"));
  EXPECT_TRUE(refuses(with(packed, &Args::offsets, at(300, DType::i32, {0})), "offsets has the shape [0]"));
  EXPECT_TRUE(refuses(with(packed, &Args::offsets, at(300, DType::i32, {2, 2})), "must be [sequences+1]"));
}

TEST_F(RopeCheckTest, AxesOfOneElementDoNotCount) {
  // Both calls are in place. Only the last check of the table stops each.
  const Args args{.x = at(0, {4, 1, 2, 8}), .y = at(0, {4, 1, 2, 8}, {16, 48, 8, 1})};
  for (const Dims& shape : {Dims(3, 1, 1, 8), Dims(1, 3, 1, 8)}) {
    EXPECT_TRUE(refuses(with(args, &Args::angles, at(200, shape)), "angles has 3 positions, but x has 4"));
  }
}

TEST_F(RopeCheckTest, EmptyInputIsANoOp) {
  for (const Dims& shape : {Dims(0, 2, 2, 8), Dims(3, 2, 0, 8)}) {
    const Tensor empty(nullptr, DType::f32, shape);
    ops::rope_backward(runtime, {.dy = empty, .dx = empty, .angles = good.angles});
  }
  EXPECT_EQ(runtime.counters().compiles, 0);
}

}  // namespace
}  // namespace kiln::test
