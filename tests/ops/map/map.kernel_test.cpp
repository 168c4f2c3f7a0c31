#include <kiln/ops/map.hpp>

#include "core/tensor.hpp"
#include "ops/dense/reference.hpp"
#include "support/operation_test.hpp"

namespace kiln::test {
namespace {

class MapTest : public OperationTest {
 protected:
  /// Has up to four axes, which are short, odd, whole runs or long enough for a transpose.
  Dims any_shape() {
    constexpr std::array sizes = {1, 2, 3, 8, 16, 19, 40, 67, 300};
    std::vector<std::int64_t> shape;
    for (std::int64_t rank = below(5), room = scaled(200'000, 6'000); rank > 0; --rank) {
      shape.push_back(std::min<std::int64_t>(sizes.at(below(sizes.size())), room));
      room /= shape.back();
    }
    return shape;
  }

  /// Returns a shape that broadcasts to `whole`.
  Dims any_part_of(const Dims& whole) {
    std::vector<std::int64_t> shape(whole.begin() + (one_in(4) ? below(whole.rank() + 1) : 0), whole.end());
    std::ranges::transform(shape, shape.begin(), [&](std::int64_t size) { return one_in(3) ? 1 : size; });
    return shape;
  }

  /// Checks an output, a sum and a maximum of one formula.
  void verify_totals(const Dims& whole, const Dims& kept, DType dtype) {
    SCOPED_TRACE(to_string(whole) + " to " + to_string(kept));
    Scattered x = scattered(dtype, whole);
    Scattered w = scattered(DType::f32, any_part_of(whole));
    Scattered y = scattered(dtype, whole);
    Scattered total = scattered(DType::f32, kept);
    Scattered most = scattered(dtype, kept);
    run(ops::map, {.formula = "y = x * w; total = y; most = x - 9;",
                   .inputs = {{"x", x.tensor()}, {"w", w.tensor()}},
                   .outputs = {{"y", y.tensor()}},
                   .sums = {{"total", total.tensor()}},
                   .maxima = {{"most", most.tensor()}}});

    Results products;
    std::vector<Results> terms(total.values().size());
    Results maxima(terms.size(), -HUGE_VAL);
    for (std::int64_t i = 0; i < Layout(whole).size(); ++i) {
      const std::size_t place = broadcast_index(i, whole, kept);
      terms[place].push_back(products.emplace_back(Bounded(x.at(i, whole)) * w.at(i, whole)));
      maxima[place] = std::ranges::max(maxima[place], Bounded(x.at(i, whole)) - 9, {}, &Bounded::value);
    }
    EXPECT_TRUE(y.holds(products));
    EXPECT_TRUE(total.holds(tabulate(terms.size(), [&](std::size_t i) { return sum(terms[i]); })));
    EXPECT_TRUE(most.holds(maxima));
  }
};

TEST_F(MapTest, FollowsAnyStridesAndBroadcastsWithOneBinaryForEachSetOfTypes) {
  const auto requests = [&] { return runtime.counters().compiles + runtime.counters().disk_hits; };
  for (int round = 0; round < scaled(400, 120); ++round) {
    const Dims whole = any_shape();
    const DType dtype = round % 2 == 0 ? DType::bf16 : DType::f32;
    SCOPED_TRACE(to_string(whole));
    Scattered a = scattered(dtype, whole);
    Scattered b = scattered(DType::f16, one_in(2) ? whole : any_part_of(whole));
    Scattered y = scattered(dtype, whole);
    Scattered z = scattered(DType::f16, whole);
    const auto scale = static_cast<float>(round);
    run(ops::map, {.formula = "y = a * scale + b;\nz = relu(b)",
                   .inputs = {{"a", a.tensor()}, {"b", b.tensor()}},
                   .scalars = {{"scale", scale}},
                   .outputs = {{"y", y.tensor()}, {"z", z.tensor()}}});

    const std::size_t count = a.values().size();
    ASSERT_TRUE(
        y.holds(tabulate(count, [&](auto i) { return Bounded(a.at(i, whole)) * scale + b.at(i, whole); })));
    ASSERT_TRUE(z.holds(tabulate(count, [&](auto i) { return std::max(b.at(i, whole), 0.0); })));
  }
  EXPECT_EQ(requests(), 2);
}

TEST_F(MapTest, TransposesOddSidesOfEveryWidthOfElement) {
  const auto verify = [&](auto element, std::int64_t rows, std::int64_t cols) {
    using Element = decltype(element);
    std::vector<Element> values(2 * rows * cols);
    std::ranges::generate(values, [&] { return static_cast<Element>(below(50)); });
    const DeviceBuffer<Element> given(runtime, values);
    DeviceBuffer<Element> result(runtime, values.size());
    const Dims shape(2, rows, cols);
    const ConstTensor turned(given.data(), shape, {rows * cols, 1, rows});
    run(ops::map, {.formula = "y = a + 2 * b - c",
                   .inputs = {{"a", given.view(shape)}, {"b", turned}, {"c", turned}},
                   .outputs = {{"y", result.view(shape)}}});

    std::vector want = values;
    for (std::int64_t i = 0; i < std::ssize(want); ++i) {
      want[i] += values[i / (rows * cols) * rows * cols + i % cols * rows + i / cols % rows];
    }
    EXPECT_EQ(result.to_vector(), want) << sizeof element;
  };
  verify(std::uint8_t{}, 37, 301);
  verify(std::int16_t{}, 37, 301);
  verify(float{}, 37, 301);
  verify(std::int64_t{}, 37, 301);

  // These end in a band that is not full.
  verify(float{}, 549, 131);
  verify(float{}, 280, 72);
}

TEST_F(MapTest, SumsAndMaximaAreOverAnyAxes) {
  for (int round = 0; round < scaled(300, 80) && !HasFailure(); ++round) {
    const Dims whole = any_shape();
    verify_totals(whole, any_part_of(whole), round % 2 == 0 ? DType::bf16 : DType::f32);
  }
}

TEST_F(MapTest, LongReductionsAreSplitAndEmptyOnesGiveTheirIdentity) {
  verify_totals({150'001}, {}, DType::bf16);
  verify_totals({3, 70'001}, {3, 1}, DType::f32);
  verify_totals({9'000, 20}, {20}, DType::bf16);
  verify_totals({700, 3, 100}, {3, 1}, DType::bf16);
  verify_totals({0, 5}, {5}, DType::f32);
  verify_totals({5, 0}, {5, 1}, DType::f32);
  verify_totals({0, 5}, {0, 1}, DType::f32);
}

TEST_F(MapTest, IntegersKeepAllTheirBitsAndNoElementBeyondTheEndDividesByZero) {
  const DeviceBuffer<std::int64_t> big(runtime, {(1LL << 60) + 7, -9, 5});
  const DeviceBuffer<std::int16_t> divisors(runtime, {2, -4, 5});
  const DeviceBuffer<bool> flags(runtime, {true, false, true});
  DeviceBuffer<std::int64_t> quotients(runtime, 3);
  DeviceBuffer<std::int32_t> rests(runtime, 3);
  DeviceBuffer<bool> odd(runtime, 3);
  run(ops::map, {.formula = "q = n / d; r = flag ? n % d : -1; odd = n % 2 != 0 && !flag",
                 .inputs = {{"n", big.view({3})}, {"d", divisors.view({3})}, {"flag", flags.view({3})}},
                 .outputs = {{"q", quotients.view({3})}, {"r", rests.view({3})}, {"odd", odd.view({3})}}});
  EXPECT_EQ(quotients.to_vector(), (std::vector<std::int64_t>{(1LL << 59) + 3, 2, 1}));
  EXPECT_EQ(rests.to_vector(), (std::vector{1, -1, 0}));
  EXPECT_EQ(odd.to_vector(), (std::vector{false, true, false}));
}

TEST_F(MapTest, TakesThirtyTwoTensorsAndWorksInPlace) {
  std::deque<Scattered> tensors;
  std::deque<std::string> names;
  std::string formula = "y = 0";
  ops::MapArgs args;
  for (int i = 0; i < 31; ++i) {
    formula += " + " + names.emplace_back("x" + std::to_string(i));
    args.inputs.push_back(
        {names.back(), tensors.emplace_back(holding_anyhow(DType::f16, {5, 9}, Values(45, i))).tensor()});
  }
  args.formula = formula;
  args.outputs = {{"y", tensors[7].tensor()}};
  run(ops::map, args);
  EXPECT_TRUE(tensors[7].holds(Results(45, 465)));
}

TEST_F(MapTest, AFormulaThatDoesNotCompileNamesItsLine) {
  Scattered y = scattered(DType::f32, {4});
  EXPECT_TRUE(
      fails([&] { ops::map(runtime, {.formula = "y = 1;\ny += typo", .outputs = {{"y", y.tensor()}}}); },
            ErrorCode::compile_failed, {"typo", on_harness() ? ":2:" : "(2)"}));
}

TEST_F(MapTest, AddBroadcastsAndConvertRounds) {
  for (int round = 0; round < 20; ++round) {
    const Dims whole = any_shape();
    Scattered a = scattered(DType::bf16, any_part_of(whole));
    Scattered b = scattered(DType::f32, any_part_of(whole));
    Scattered y = scattered(DType::f16, whole);
    run(ops::add, {a.tensor(), b.tensor(), y.tensor(), -2});
    EXPECT_TRUE(y.holds(
        tabulate(y.values().size(), [&](auto i) { return Bounded(a.at(i, whole)) - 2 * b.at(i, whole); })));

    Scattered narrow = scattered(DType::bf16, whole);
    run(ops::convert, {y.tensor(), narrow.tensor()});
    EXPECT_EQ(narrow.read(), rounded_to(DType::bf16, y.read()));
  }

  Scattered reals = holding_anyhow(DType::f32, {3}, {-2.75, 0.5, 1e9});
  Scattered integers = holding_anyhow(DType::i64, {3}, {1, 1, 1});
  run(ops::convert, {reals.tensor(), integers.tensor()});
  EXPECT_EQ(integers.read(), (Values{-2, 0, 1e9}));
}

TEST_F(MapTest, GatedUnitsAndTheirGradientsFollowTheFormulas) {
  using enum ops::Activation;
  for (const ops::Activation activation : {silu, gelu_erf, gelu_tanh}) {
    const DType dtype = activation == gelu_erf ? DType::bf16 : DType::f32;
    const Dims shape = {19, 40};
    Scattered gate = holding_anyhow(dtype, shape, draw(760, 0, 3));
    Scattered up = scattered(dtype, shape);
    Scattered dy = scattered(dtype, shape);
    Scattered y = scattered(dtype, shape);
    Scattered dgate = scattered(dtype, shape);
    if (activation == silu) {
      run(ops::swiglu, {gate.tensor(), up.tensor(), y.tensor()});
      run(ops::swiglu_backward, {dy.tensor(), gate.tensor(), up.tensor(), dgate.tensor(), up.tensor()});
    } else {
      run(ops::geglu, {gate.tensor(), up.tensor(), y.tensor(), activation == gelu_tanh});
      run(ops::geglu_backward,
          {dy.tensor(), gate.tensor(), up.tensor(), dgate.tensor(), up.tensor(), activation == gelu_tanh});
    }

    const Results gated = activated(activation, exactly(gate.values()), DType::f32);
    const Results sloped = times_slope(activation, exactly(dy.values()), gate.values(), DType::f32);
    EXPECT_TRUE(y.holds(tabulate(760, [&](auto i) { return gated[i] * up.values()[i]; })));
    EXPECT_TRUE(dgate.holds(tabulate(760, [&](auto i) { return sloped[i] * up.values()[i]; })));
    EXPECT_TRUE(up.holds(tabulate(760, [&](auto i) { return gated[i] * dy.values()[i]; })));
  }
}

}  // namespace
}  // namespace kiln::test
