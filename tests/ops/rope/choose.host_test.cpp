#include "ops/rope/check.hpp"
#include "ops/rope/describe.hpp"
#include "support/choice_test.hpp"

namespace kiln::test {
namespace {

using RopeChoiceTest = ChoiceTest;

TEST_F(RopeChoiceTest, AProblemsKernelsCoverEveryLengthBatchSizeAndAlignment) {
  for (int trial = 0; trial < 200; ++trial) {
    const ops::Pass pass = one_in(2) ? ops::Pass::forward : ops::Pass::backward;
    const DType dtype = pick_type("dtype");
    const bool cached = pick_flag("cached");
    const bool packed = pick_flag("packed");
    const ops::Pairing pairing = pick_flag("interleaved") ? ops::Pairing::interleaved : ops::Pairing::halves;
    const DType table = cached && one_in(2) ? dtype : DType::f32;
    const std::int64_t rotated = (2 + 2 * below(8)) << below(5);
    const std::int64_t width = rotated + 4 * below(5);
    warm(ops::rope_name(pass), {{"features", {std::to_string(width)}},
                                {"rotated", {std::to_string(rotated)}},
                                {"table_dtype", {std::string(name_of(table))}}});

    for (int call = 0; call < 10; ++call) {
      const std::int64_t positions = any_rows();
      const Dims shape =
          packed ? Dims(positions, 1 + below(9), width) : Dims{positions, 1 + below(9), 1 + below(9), width};
      const ops::CheckedRope checked = ops::check_rope(
          pass, {place(dtype, shape), place(dtype, shape), place(table, {positions, rotated}, !cached),
                 place(table, {positions, rotated}, cached), place(table, {positions, rotated}, cached),
                 place(DType::i32, {5}, packed), pairing});
      ASSERT_TRUE(is_warm(ops::choose_rope(checked.options, checked.alignment).recipe()));
      ASSERT_TRUE(is_recorded_whole(checked.options));
    }
  }
}

TEST_F(RopeChoiceTest, RefusesToWarmFeaturesThatCannotBePaired) {
  for (const std::string rotated : {"7", "66"}) {
    EXPECT_TRUE(
        fails([&] { warm("rope", {{"dtype", {"f32"}}, {"features", {"64"}}, {"rotated", {rotated}}}); },
              ErrorCode::invalid_argument, {"rotated is " + rotated}));
  }
}

}  // namespace
}  // namespace kiln::test
