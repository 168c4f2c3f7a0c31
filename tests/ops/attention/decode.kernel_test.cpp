#include "ops/attention/attention_test.hpp"

namespace kiln::test {
namespace {

struct DecodeCase {
  std::vector<int> lengths;
  std::int64_t capacity;
  std::int64_t page_size = 0;  ///< is 0 for a plain cache
  std::int64_t queries = 1;
  std::int64_t heads = 4;
  std::int64_t key_heads = 2;
  std::int64_t head_size = 128;
  DType dtype = DType::bf16;
  std::optional<std::int32_t> window_left = {};
  HeadTensor::Order order = HeadTensor::Order::rows_first;
};

/// Holds a cache whose pages are dealt in reverse. A plain one has a page for each sample.
struct Cache {
  Cache(Runtime& on, DecodeCase given) : runtime(on), c(std::move(given)) {
    for (std::int64_t i = 0; i < samples * sample_pages; ++i) {
      const bool is_used = i % sample_pages * page_rows < c.lengths[i / sample_pages];
      table.push_back(is_used ? static_cast<int>(page_of(i / sample_pages, i % sample_pages * page_rows))
                              : -7);
    }
  }

  [[nodiscard]] std::int64_t page_of(std::int64_t sample, std::int64_t key) const {
    return c.page_size > 0 ? (sample_pages - key / page_rows) * samples - 1 - sample : sample;
  }

  [[nodiscard]] ops::AttentionDecodeArgs args(std::int32_t* status = nullptr) {
    lengths.write(c.lengths);
    device_table.write(table);
    return {.q = q.tensor(),
            .k = k.tensor(),
            .v = v.tensor(),
            .lengths = {lengths.data(), {samples}},
            .page_table =
                c.page_size > 0 ? ConstTensor(device_table.data(), {samples, sample_pages}) : ConstTensor(),
            .o = o.tensor(),
            .window_left = c.window_left,
            .status = status};
  }

  [[nodiscard]] AttentionHead head_of(std::int64_t sample, std::int64_t head) {
    const std::int64_t keys = c.lengths[sample];
    AttentionHead result{static_cast<std::size_t>(c.queries),
                         static_cast<std::size_t>(keys),
                         static_cast<std::size_t>(c.head_size),
                         1 / std::sqrt(c.head_size),
                         q.rows(sample, head, 0, c.queries),
                         {},
                         {},
                         {},
                         {},
                         Values(c.queries * keys, 1)};
    const std::int64_t key_head = head / (c.heads / c.key_heads);
    for (std::int64_t key = 0; key < keys; ++key) {
      std::ranges::copy(k.row(page_of(sample, key), key_head, key % page_rows), std::back_inserter(result.k));
      std::ranges::copy(v.row(page_of(sample, key), key_head, key % page_rows), std::back_inserter(result.v));
    }
    for (std::int64_t i = 0; i < c.queries * keys; ++i) {
      const std::int64_t behind = i / keys + keys - c.queries - i % keys;
      result.bias.push_back(behind >= 0 && behind <= c.window_left.value_or(INT32_MAX) ? 0 : -HUGE_VAL);
    }
    return result;
  }

  Runtime& runtime;
  DecodeCase c;
  std::int64_t samples = std::ssize(c.lengths);
  std::int64_t page_rows = c.page_size > 0 ? c.page_size : c.capacity;
  std::int64_t sample_pages = c.capacity / page_rows;
  std::vector<int> table;
  HeadTensor q{runtime, c.dtype, {samples, c.heads, c.queries, c.head_size}, c.order};
  HeadTensor o{runtime, c.dtype, {samples, c.heads, c.queries, c.head_size}, c.order};
  HeadTensor k{runtime, c.dtype, {samples * sample_pages, c.key_heads, page_rows, c.head_size}, c.order};
  HeadTensor v{runtime, c.dtype, {samples * sample_pages, c.key_heads, page_rows, c.head_size}, c.order};
  DeviceBuffer<int> lengths{runtime, c.lengths.size()};
  DeviceBuffer<int> device_table{runtime, static_cast<std::size_t>(samples * sample_pages)};
};

class DecodeTest : public OperationTest {
 protected:
  /// Draws the inputs. The cache holds NaN past each length.
  void fill(Cache& kv) {
    kv.q.values = draw(std::ssize(kv.q.values), 0, 2);
    kv.q.write();
    for (HeadTensor* const tensor : {&kv.k, &kv.v}) {
      std::ranges::fill(tensor->values, NAN);
      for (std::int64_t i = 0; i < kv.samples * kv.c.key_heads; ++i) {
        const std::int64_t sample = i / kv.c.key_heads;
        for (std::int64_t key = 0; key < kv.c.lengths[sample]; ++key) {
          std::ranges::copy(
              draw(kv.c.head_size),
              tensor->row(kv.page_of(sample, key), i % kv.c.key_heads, key % kv.page_rows).begin());
        }
      }
      tensor->write();
    }
  }

  static void expect_right(Cache& kv) {
    ExpectedOutput o(kv.o);
    for (std::int64_t sample = 0; sample < kv.samples; ++sample) {
      for (std::int64_t head = 0; head < kv.c.heads; ++head) {
        const AttentionHead inputs = kv.head_of(sample, head);
        kv.o.add_rows(o.exact, sample, head, 0, inputs.compute().o);
        kv.o.add_rows(o.plain, sample, head, 0, inputs.compute(kv.c.dtype).o);
      }
    }
    EXPECT_TRUE(o.is_met_by(kv.o.matrix, kv.c.dtype));
  }

  void verify(const DecodeCase& c) {
    SCOPED_TRACE(formatted("{} queries, capacity {}, pages of {}, head size {}", c.queries, c.capacity,
                           c.page_size, c.head_size));
    Cache kv(runtime, c);
    fill(kv);
    run(ops::attention_decode, kv.args());
    expect_right(kv);
  }
};

TEST_F(DecodeTest, MatchesFloat64AtAnyLengthOfAPlainCache) {
  verify({.lengths = {0, 1, 16, 17, 333, 600}, .capacity = 600});
  verify({.lengths = {scaled(20000, 1500)},
          .capacity = scaled(20480, 2048),
          .order = HeadTensor::Order::heads_first});
}

TEST_F(DecodeTest, MergesManySplitsOfOneHead) {
  verify(
      {.lengths = {scaled(150000, 2500)}, .capacity = 150000, .heads = 1, .key_heads = 1, .head_size = 32});
}

TEST_F(DecodeTest, FollowsPagesOfAnySize) {
  for (const std::int64_t page_size : {1, 5, 16, 160}) {
    verify({.lengths = {320, 0, 77}, .capacity = 320, .page_size = page_size});
  }
}

TEST_F(DecodeTest, TakesSeveralQueriesLargeGroupsAndAWindow) {
  verify({.lengths = {3, 200}, .capacity = 256, .page_size = 32, .queries = 5, .heads = 8});
  verify(
      {.lengths = {300, 20}, .capacity = 300, .queries = 3, .heads = 3, .key_heads = 3, .window_left = 100});
}

TEST_F(DecodeTest, TakesEveryKindOfHeadSize) {
  for (const std::int64_t head_size : {32, 36, 64, 80, 256}) {
    verify({.lengths = {150}, .capacity = 150, .head_size = head_size, .dtype = DType::f16});
  }
}

TEST_F(DecodeTest, OneGraphServesEveryStep) {
  if (on_harness()) {
    GTEST_SKIP() << "the CPU harness has no graphs";
  }
  Cache kv(runtime, {.lengths = {500, 500}, .capacity = 512, .page_size = 16});
  fill(kv);
  const ops::AttentionDecodeArgs args = kv.args();
  const Stream stream(runtime);
  const Graph graph(runtime, stream, [&] { ops::attention_decode(runtime, args, stream); });
  for (const int length : {1, 2, 65, 499}) {
    kv.c.lengths = {length, 500 - length};
    kv.lengths.write(kv.c.lengths);
    runtime.synchronize();
    graph.launch(stream);
    stream.synchronize();
    expect_right(kv);
  }
}

TEST_F(DecodeTest, ABadLengthOrPageSpoilsItsSampleAlone) {
  struct Fault {
    int length;
    int page;
    std::int32_t bit;
  };
  for (const Fault fault : {Fault{-1, 0, ops::status_bad_length}, Fault{257, 0, ops::status_bad_length},
                            Fault{200, -1, ops::status_bad_index}, Fault{200, 32, ops::status_bad_index},
                            Fault{200, INT32_MAX, ops::status_bad_index}}) {
    Cache kv(runtime, {.lengths = {200, 200}, .capacity = 256, .page_size = 16});
    fill(kv);
    kv.c.lengths[0] = fault.length;
    kv.table[9] = fault.page;

    StatusWord status(runtime);
    for (std::int32_t* const word : {static_cast<std::int32_t*>(nullptr), status.data()}) {
      run(ops::attention_decode, kv.args(word));
      const Values got = kv.o.matrix.read();
      const std::span bad = std::span(got).first(got.size() / 2);
      EXPECT_TRUE(word != nullptr ? are_all_zero(bad) : are_all_nan(bad));
      EXPECT_GT(std::fabs(got.back()), 0);
      EXPECT_EQ(status.take(), word != nullptr ? fault.bit : 0);
    }
  }
}

}  // namespace
}  // namespace kiln::test
