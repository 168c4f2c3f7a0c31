#include <kiln/ops/sample.hpp>

#include "ops/common/dropout.hpp"
#include "ops/common/indices.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"
#include "sample/params.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile sample_file = shipped_file("sample/sample.cu");

/// The kernel counts tokens in f32.
constexpr std::int64_t max_sampled_tokens = 1 << 24;

struct Sample {
  using Args = SampleArgs;
  static constexpr std::string_view name = "sample";
  static constexpr std::string_view summary = "greedy, temperature, top-k or top-p sampling";
  static constexpr std::string_view common_problems = "dtype=f32,bf16 cols=128256";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::logits>("logits"),
          output<&Args::tokens>("tokens", index_rules("rows...")),
          setting<&Args::temperature>("temperature", range::not_negative),
          setting<&Args::top_k>("top_k", range::from_zero),
          setting<&Args::top_p>("top_p", range::fraction),
          status_word<Args>(),
      },
      random_arguments<Args>);

  static constexpr std::array fields = {dtype_field("dtype", {.of = "logits"}),
                                        count_field("cols", {.meaning = "tokens to choose from"})};

  static void check(const Checked<Sample>& a) {
    if (const Rows& logits = a["logits"];
        logits.rows > 0 && (logits.cols == 0 || logits.cols > max_sampled_tokens)) {
      refuse(a, "logits has {} tokens, but must have from 1 to 2^24", logits.cols);
    }
  }

  /// The random numbers of a longer pack would not fit in the registers.
  static constexpr int pack_size = 4;

  static Plan plan(const Problem<Sample>& p, const Batch& batch, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    const RowPlan rows = plan_one_pass({batch, p.count("cols"), pack_size}, gpu);
    return {{sample_file, "kiln::sample", dtype, rows}, rows.launch_config(batch.rows, p.count("cols"))};
  }

  static void run(const Call& call, const Checked<Sample>& a) {
    const Rows& logits = a["logits"];
    if (logits.rows == 0) {
      return;
    }
    call.launch(call.plan(a.problem, batch_of({&logits}, pack_size)),
                SampleParams{logits.data, indices_of(a["tokens"]), a->status, logits.rows, logits.cols,
                             logits.stride, random_params(a.args()), a->temperature,
                             a->top_k < logits.cols ? static_cast<float>(a->top_k) : 0, a->top_p});
  }
};

}  // namespace

Operations sample_operations() {
  return operations_of<Sample>();
}

void sample(Runtime& runtime, const SampleArgs& args, StreamRef stream) {
  run<Sample>(runtime, args, stream);
}

}  // namespace kiln::ops
