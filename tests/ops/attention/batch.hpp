// A call of both passes of attention, with its tensors and its float64 results.
#pragma once

#include "ops/attention/attention_test.hpp"

namespace kiln::test {

struct AttentionCase {
  std::int64_t queries;
  std::int64_t keys = queries;
  std::int64_t head_size = 64;
  DType dtype = DType::bf16;
  std::int64_t samples = 1;
  std::int64_t heads = 1;
  std::int64_t key_heads = heads;
  ops::AttentionOptions options = {};  ///< without its tensors
  std::vector<int> key_lengths = {};
  std::vector<int> query_offsets = {};
  std::vector<int> key_offsets = {};
  std::optional<Dims> mask = {};  ///< with all four axes
  bool adds_mask = false;
  bool unordered = false;
  bool rows_first = false;
  Placement placement = {};
  double spread = 1;  ///< of q and k

  [[nodiscard]] std::string text() const {
    return formatted(
        "{} x {} on {} heads x {} x {} x {} {}, causal {}, window {} and {}, {} offsets, {} lengths, "
        "mask {}, dropout {}, portable {}",
        samples, heads, key_heads, queries, keys, head_size, name_of(dtype), options.causal,
        options.window_left.value_or(-1), options.window_right.value_or(-1), query_offsets.size(),
        key_lengths.size(), mask ? 1 + int{adds_mask} : 0, options.dropout.chance, options.portable);
  }
};

class AttentionBatch {
 public:
  /// Describes the rows of one sequence.
  struct Sequence {
    std::int64_t sample;
    std::int64_t first_query;
    std::int64_t queries;
    std::int64_t first_key;
    std::int64_t keys;
    std::int64_t visible_keys;
  };

  AttentionBatch(Runtime& on, AttentionCase given) : runtime(on), c(std::move(given)) {}

  [[nodiscard]] ops::AttentionOptions options() {
    ops::AttentionOptions all = c.options;
    all.mask = c.mask ? mask.tensor() : Tensor();
    all.key_lengths = key_lengths.tensor();
    all.query_offsets = query_offsets.tensor();
    all.key_offsets = key_offsets.tensor();
    return all;
  }

  [[nodiscard]] ops::AttentionArgs forward(std::int32_t* status = nullptr) {
    return {q.tensor(), k.tensor(), v.tensor(), o.tensor(), statistics.tensor(), options(), status};
  }

  [[nodiscard]] ops::AttentionBackwardArgs backward(std::int32_t* status = nullptr) {
    return {d_o.tensor(), q.tensor(),  k.tensor(),  v.tensor(), o.tensor(),  statistics.tensor(),
            dq.tensor(),  dk.tensor(), dv.tensor(), options(),  c.unordered, status};
  }

  [[nodiscard]] std::vector<Sequence> sequences() const {
    std::vector<Sequence> all;
    const std::vector<int>& queries = c.query_offsets;
    const std::vector<int>& keys = c.key_offsets.empty() ? queries : c.key_offsets;
    for (std::size_t i = 1; i < queries.size(); ++i) {
      all.push_back({0, queries[i - 1], queries[i] - queries[i - 1], keys[i - 1], keys[i] - keys[i - 1],
                     keys[i] - keys[i - 1]});
    }
    for (std::int64_t sample = 0; queries.empty() && sample < c.samples; ++sample) {
      all.push_back(
          {sample, 0, c.queries, 0, c.keys, c.key_lengths.empty() ? c.keys : c.key_lengths[sample]});
    }
    return all;
  }

  /// Returns the inputs of one head, with nothing dropped.
  [[nodiscard]] AttentionHead head_of(const Sequence& it, std::int64_t head) {
    const std::int64_t key_head = head / (c.heads / c.key_heads);
    AttentionHead result{static_cast<std::size_t>(it.queries),
                         static_cast<std::size_t>(it.visible_keys),
                         static_cast<std::size_t>(c.head_size),
                         c.options.scale.value_or(1 / std::sqrt(c.head_size)),
                         q.rows(it.sample, head, it.first_query, it.queries),
                         k.rows(it.sample, key_head, it.first_key, it.visible_keys),
                         v.rows(it.sample, key_head, it.first_key, it.visible_keys),
                         d_o.rows(it.sample, head, it.first_query, it.queries),
                         {},
                         Values(it.queries * it.visible_keys, 1)};
    for (std::int64_t i = 0; i < it.queries * it.visible_keys; ++i) {
      result.bias.push_back(bias_of(it, head, i / it.visible_keys, i % it.visible_keys));
    }
    return result;
  }

  Runtime& runtime;
  AttentionCase c;
  HeadTensor q = of_queries();
  HeadTensor k = of_keys();
  HeadTensor v = of_keys();
  HeadTensor o = of_queries();
  HeadTensor d_o = of_queries();
  HeadTensor dq = of_queries();
  HeadTensor dk = of_keys();
  HeadTensor dv = of_keys();
  HeadTensor statistics{runtime, DType::f32, {c.samples, c.heads, c.queries, 2}, order()};
  HeadTensor mask{runtime, c.adds_mask ? c.dtype : DType::u8, c.mask.value_or(Dims(1, 1, 1, 1)),
                  HeadTensor::Order::heads_first, c.placement};
  Integers key_lengths{runtime, c.key_lengths};
  Integers query_offsets{runtime, c.query_offsets};
  Integers key_offsets{runtime, c.key_offsets};

 private:
  [[nodiscard]] HeadTensor::Order order() const {
    if (!c.query_offsets.empty()) {
      return HeadTensor::Order::packed;
    }
    return c.rows_first ? HeadTensor::Order::rows_first : HeadTensor::Order::heads_first;
  }

  [[nodiscard]] HeadTensor of_queries() const {
    return {runtime, c.dtype, {c.samples, c.heads, c.queries, c.head_size}, order(), c.placement};
  }

  [[nodiscard]] HeadTensor of_keys() const {
    return {runtime, c.dtype, {c.samples, c.key_heads, c.keys, c.head_size}, order(), c.placement};
  }

  [[nodiscard]] double bias_of(const Sequence& it, std::int64_t head, std::int64_t query, std::int64_t key) {
    const ops::AttentionOptions& given = c.options;
    const std::int64_t ahead = key - (query + it.keys - it.queries);
    if ((given.causal && ahead > 0) || (given.window_right && ahead > *given.window_right) ||
        (given.window_left && -ahead > *given.window_left)) {
      return -HUGE_VAL;
    }
    if (!c.mask) {
      return 0;
    }
    const Dims& shape = *c.mask;
    const double entry = mask.row(it.sample % shape[0], head % shape[1], query % shape[2])[key];
    return c.adds_mask || entry == 0 ? entry : -HUGE_VAL;
  }
};

/// Runs each test on both paths. The parameter says whether that is the portable one.
// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way
class AttentionTest : public OperationTest, public testing::WithParamInterface<bool> {
 protected:
  [[nodiscard]] AttentionBatch batch_of(AttentionCase c) {
    c.options.portable = GetParam();
    return {runtime, c};
  }

  /// Draws the rows of one input. What no sequence has, or sees, is NaN.
  void fill(AttentionBatch& batch, HeadTensor& tensor, double spread) {
    const AttentionCase& c = batch.c;
    const bool is_of_keys = &tensor == &batch.k || &tensor == &batch.v;
    const std::int64_t heads = is_of_keys ? c.key_heads : c.heads;
    std::ranges::fill(tensor.values, NAN);
    for (const AttentionBatch::Sequence& it : batch.sequences()) {
      const std::int64_t first = is_of_keys ? it.first_key : it.first_query;
      const std::int64_t rows = is_of_keys ? it.visible_keys : it.queries;
      for (std::int64_t head = 0; head < heads; ++head) {
        for (std::int64_t row = first; row < first + rows; ++row) {
          std::ranges::copy(draw(c.head_size, 0, spread), tensor.row(it.sample, head, row).begin());
        }
      }
    }
    tensor.write();
  }

  /// Draws all inputs.
  void fill(AttentionBatch& batch) {
    const AttentionCase& c = batch.c;
    fill(batch, batch.q, c.spread);
    fill(batch, batch.k, c.spread);
    fill(batch, batch.v, 1);
    fill(batch, batch.d_o, 1);
    for (double& entry : batch.mask.values) {
      const double hiding = c.adds_mask ? -HUGE_VAL : static_cast<double>(1 + below(255));
      entry = one_in(4) ? hiding : draw(1, 0, 2)[0] * int{c.adds_mask};
    }
    batch.mask.write();
  }

  /// Finds out which weights dropout keeps, by attending evenly to values that are the rows of an identity
  /// matrix. It does so on the other path, which must drop the same. The result has a matrix for each head.
  std::vector<Values> kept_weights(const AttentionCase& c) {
    AttentionCase probing = c;
    probing.options = {.dropout = c.options.dropout, .portable = !c.options.portable};
    probing.mask.reset();
    AttentionBatch probe(runtime, probing);
    probe.q.write();
    probe.k.write();

    const std::vector<AttentionBatch::Sequence> sequences = probe.sequences();
    std::vector<Values> kept(sequences.size() * c.heads);
    const std::int64_t most_keys =
        std::ranges::max(sequences, {}, &AttentionBatch::Sequence::visible_keys).visible_keys;
    for (std::int64_t first = 0; first < most_keys; first += c.head_size) {
      const auto count_in = [&](const auto& it) { return std::min(c.head_size, it.visible_keys - first); };
      std::ranges::fill(probe.v.values, 0);
      for (std::size_t i = 0; i < kept.size(); ++i) {
        const AttentionBatch::Sequence& it = sequences[i / c.heads];
        for (std::int64_t key = 0; key < count_in(it); ++key) {
          probe.v.row(it.sample, static_cast<std::int64_t>(i) % c.key_heads,
                      it.first_key + first + key)[key] = 1;
        }
      }
      probe.v.write();
      run(ops::attention, probe.forward());
      probe.o.values = probe.o.matrix.read();

      for (std::size_t i = 0; i < kept.size(); ++i) {
        const AttentionBatch::Sequence& it = sequences[i / c.heads];
        kept[i].resize(it.queries * it.visible_keys);
        for (std::int64_t query = 0; query < it.queries; ++query) {
          const std::span<double> row =
              probe.o.row(it.sample, static_cast<std::int64_t>(i) % c.heads, it.first_query + query);
          for (std::int64_t key = 0; key < count_in(it); ++key) {
            kept[i][query * it.visible_keys + first + key] =
                row[key] != 0 ? 1 / (1.0 - c.options.dropout.chance) : 0;
          }
        }
      }
    }
    return kept;
  }

  /// Runs both passes on inputs that are in place, and checks each output.
  void verify(AttentionBatch& batch) {
    const AttentionCase& c = batch.c;
    SCOPED_TRACE(c.text());
    run(ops::attention, batch.forward());
    run(ops::attention_backward, batch.backward());
    batch.statistics.values = batch.statistics.matrix.read();

    const std::vector<Values> kept = c.options.dropout.chance > 0 ? kept_weights(c) : std::vector<Values>();
    ExpectedOutput o(batch.o);
    ExpectedOutput dq(batch.dq);
    ExpectedOutput dk(batch.dk);
    ExpectedOutput dv(batch.dv);
    std::size_t matrix = 0;
    for (const AttentionBatch::Sequence& it : batch.sequences()) {
      for (std::int64_t head = 0; head < c.heads; ++head, ++matrix) {
        AttentionHead inputs = batch.head_of(it, head);
        inputs.kept = kept.empty() ? inputs.kept : kept[matrix];
        const auto add = [&](const AttentionHead::Results& results, Values ExpectedOutput::* version) {
          batch.o.add_rows(o.*version, it.sample, head, it.first_query, results.o);
          batch.dq.add_rows(dq.*version, it.sample, head, it.first_query, results.dq);
          batch.dk.add_rows(dk.*version, it.sample, head / (c.heads / c.key_heads), it.first_key, results.dk);
          batch.dv.add_rows(dv.*version, it.sample, head / (c.heads / c.key_heads), it.first_key, results.dv);
        };
        const AttentionHead::Results exact = inputs.compute();
        add(exact, &ExpectedOutput::exact);
        add(inputs.compute(c.dtype), &ExpectedOutput::plain);
        EXPECT_TRUE(
            has_log_sums(batch.statistics.rows(it.sample, head, it.first_query, it.queries), exact.log_sums));
      }
    }

    EXPECT_TRUE(o.is_met_by(batch.o.matrix, c.dtype)) << "o";
    EXPECT_TRUE(dq.is_met_by(batch.dq.matrix, c.dtype)) << "dq";
    EXPECT_TRUE(dk.is_met_by(batch.dk.matrix, c.dtype)) << "dk";
    EXPECT_TRUE(dv.is_met_by(batch.dv.matrix, c.dtype)) << "dv";
    EXPECT_TRUE(batch.statistics.matrix.guards_intact());
  }

  void verify(const AttentionCase& c) {
    AttentionBatch batch = batch_of(c);
    fill(batch);
    verify(batch);
  }

 private:
  /// Checks the statistics of the rows whose scores are not huge.
  static testing::AssertionResult has_log_sums(const Values& statistics, const Values& log_sums) {
    for (std::size_t row = 0; row < log_sums.size(); ++row) {
      const double got = statistics[2 * row + 1];
      const double wanted = log_sums[row];
      const bool is_right = got == wanted || std::fabs(got - wanted) <= 1e-5 * (1 + std::fabs(wanted));
      if ((std::fabs(wanted) < 600 || wanted == -HUGE_VAL) && (statistics[2 * row] != 0 || !is_right)) {
        return testing::AssertionFailure() << formatted("row {} has {} and {}, but should have 0 and {}", row,
                                                        statistics[2 * row], got, wanted);
      }
    }
    return testing::AssertionSuccess();
  }
};

inline std::string path_name(const testing::TestParamInfo<bool>& path) {
  return path.param ? "Portable" : "Fastest";
}

}  // namespace kiln::test
