#include <kiln/ops/map.hpp>
#include <kiln/warm.hpp>

#include "support/check_test.hpp"

namespace kiln::test {
namespace {

using MapCheckTest = CheckTest;

TEST_F(MapCheckTest, MapRefusesBadNamesShapesAndOverlaps) {
  using Args = ops::MapArgs;
  const Args good{.formula = "y = x", .inputs = {{"x", at(0, {4, 6})}}, .outputs = {{"y", at(100, {4, 6})}}};
  const auto refuses = [&](const Args& args, std::string_view message) {
    return refused("map", [&] { ops::map(runtime, args); }, message);
  };
  const auto writing = [&](const Tensor& y) { return with(good, &Args::outputs, {{"y", y}}); };

  EXPECT_TRUE(refuses(with(good, &Args::outputs, {}), "no outputs"));
  EXPECT_TRUE(refuses(with(good, &Args::formula, "x + 1"), "does not assign y"));
  EXPECT_TRUE(refuses(with(good, &Args::formula, "float dy = x, y2 = x"), "does not assign y"));
  EXPECT_TRUE(refuses(with(good, &Args::scalars, {{"x", 1}}), "'x' cannot name"));
  EXPECT_TRUE(refuses(with(good, &Args::scalars, {{"a b", 1}}), "'a b' cannot name"));
  EXPECT_TRUE(refuses(with(good, &Args::inputs, std::vector(32, good.inputs[0])), "33 tensors"));
  EXPECT_TRUE(refuses(writing({}), "y is required"));
  EXPECT_TRUE(refuses(writing(at(100, DType::e5m2, {4, 6})), "y is e5m2"));
  EXPECT_TRUE(refuses(writing(at(100, {4, 5})), "does not broadcast"));
  EXPECT_TRUE(refuses(writing(at(100, {6})), "must have the [4, 6]"));
  EXPECT_TRUE(refuses(writing(at(100, {4, 6}, {0, 1})), "overlap each other"));
  EXPECT_TRUE(refuses(writing(at(0, {4, 6}, {1, 4})), "y overlaps x"));
  EXPECT_TRUE(refuses(with(good, &Args::sums, {{"s", at(200, DType::i32, {6})}}), "s is i32"));
  EXPECT_TRUE(refuses(with(good, &Args::sums, {{"s", at(0, {4, 6})}}), "s overlaps x"));
  EXPECT_TRUE(
      refuses(with(good, &Args::sums, {{"s", at(200, {6})}, {"t", at(300, {4, 1})}}), "the same axes"));
}

TEST_F(MapCheckTest, AddRefusesShapesThatDoNotBroadcast) {
  EXPECT_TRUE(
      refused("add", [&] { ops::add(runtime, {at(0, {3}), at(10, {4}), at(20, {4})}); }, "do not broadcast"));
  EXPECT_TRUE(
      refused("add", [&] { ops::add(runtime, {at(0, {2, 4}), at(10, {4}), at(20, {4})}); }, "to y's [4]"));
  EXPECT_TRUE(refused(
      "add", [&] { ops::add(runtime, {at(0, {4}), at(10, {2, 4}), at(0, {2, 4})}); }, "y overlaps a"));
}

}  // namespace
}  // namespace kiln::test
