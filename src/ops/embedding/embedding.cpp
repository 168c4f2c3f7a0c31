#include <limits>
#include <utility>

#include <kiln/ops/embedding.hpp>

#include "embedding/params.hpp"
#include "ops/common/indices.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile embedding_file = shipped_file("embedding/embedding.cu");

LaunchConfig thread_for_each_run(std::int64_t rows, std::int64_t cols) {
  return {.grid = divide_up(rows * divide_up(cols, embedding_run), embedding_threads),
          .block = embedding_threads};
}

struct Embedding {
  using Args = EmbeddingArgs;
  static constexpr std::string_view name = "embedding";
  static constexpr std::string_view summary = "the rows of a table that some ids name";
  static constexpr std::string_view common_problems = "dtype=f32,bf16";

  static constexpr std::array arguments = {
      input<&Args::table>("table", {.shape = "entries, cols"}),
      input<&Args::ids>("ids", index_rules("tokens...")),
      input<&Args::residual>("residual", {.shape = "tokens..., cols", .type_of = "table", .optional = true}),
      output<&Args::y>("y", {.shape = "tokens..., cols", .type_of = "table", .may_be = "residual"}),
      status_word<Args>(),
  };

  static constexpr std::array fields = {dtype_field("dtype", {.of = "table"})};

  static Plan plan(const Problem<Embedding>& p, const Batch& batch, const Gpu& /*gpu*/) {
    return {{embedding_file, "kiln::embedding", p.dtype("dtype")},
            thread_for_each_run(batch.rows, batch.cols)};
  }

  static void run(const Call& call, const Checked<Embedding>& a) {
    if (a->y.size() == 0) {
      return;
    }
    const Rows& y = a["y"];
    call.launch(
        call.plan(a.problem, {.rows = y.rows, .cols = y.cols}),
        EmbeddingParams{indices_of(a["ids"]), a["table"].data, a["residual"].data, y.as(), a->status, y.rows,
                        a.size("entries"), y.cols, a["table"].stride, a["residual"].stride, y.stride});
  }
};

struct EmbeddingBackward {
  using Args = EmbeddingBackwardArgs;
  static constexpr std::string_view name = "embedding_backward";
  static constexpr std::string_view summary = "the gradient of embedding, which repeats bit for bit";
  static constexpr std::string_view common_problems = "dtype=f32,bf16";

  static constexpr std::array arguments = {
      input<&Args::dy>("dy", {.shape = "tokens..., cols"}),
      input<&Args::ids>("ids", index_rules("tokens...")),
      update<&Args::dtable>("dtable", {.shape = "entries, cols"}),
      setting<&Args::accumulate>("accumulate"),
      setting<&Args::padding_id>("padding_id"),
      status_word<Args>(),
      workspace_argument<Args>(),
  };

  static constexpr std::array fields = {dtype_field("dtype", {.of = "dy"}),
                                        dtype_field("dtable_dtype", {.of = "dtable", .fallback = "dtype"})};

  static void check(const Checked<EmbeddingBackward>& a) {
    // The sort keeps an id and a token in one word.
    if (std::max(a.size("tokens"), a.size("entries")) > std::numeric_limits<std::int32_t>::max()) {
      refuse(a, "there are {} ids and {} entries, but can be at most 2^31 - 1 of each", a.size("tokens"),
             a.size("entries"));
    }
    if (a->padding_id < -1 || a->padding_id >= a.size("entries")) {
      refuse(a, "padding_id is {}, but must be -1 or one of dtable's {} entries", a->padding_id,
             a.size("entries"));
    }
  }

  static std::array<KernelName, 5> steps(const Problem<EmbeddingBackward>& p) {
    return {{{embedding_file, "kiln::sort_tokens", int{sorted_by_block}},
             {embedding_file, "kiln::merge_tokens", int{embedding_threads}},
             {embedding_file, "kiln::sum_chunks", p.dtype("dtype")},
             {embedding_file, "kiln::clear_entries", p.dtype("dtable_dtype")},
             {embedding_file, "kiln::sum_entries", p.dtype("dtype"), p.dtype("dtable_dtype")}}};
  }

  static std::vector<KernelName> kernels(const Problem<EmbeddingBackward>& p, const Gpu& /*gpu*/) {
    const std::array all = steps(p);
    return {all.begin(), all.end()};
  }

  static std::size_t workspace_bytes(const Call& /*call*/, const Checked<EmbeddingBackward>& a) {
    return a.size("tokens") * 2 * sizeof(std::uint64_t) +
           a.size("tokens") / embedding_chunk * a.size("cols") * sizeof(float);
  }

  static void run(const Call& call, const Checked<EmbeddingBackward>& a) {
    if (a->dtable.size() == 0) {
      return;
    }

    const std::int64_t tokens = a.size("tokens");
    const Scratch scratch(call, a->workspace, workspace_bytes(call, a));
    auto* const keys = scratch.as<unsigned long long>();
    EmbeddingBackwardParams params{.ids = indices_of(a["ids"]),
                                   .dy = a["dy"].data,
                                   .dtable = a->dtable.data(),
                                   .status = a->status,
                                   .keys = keys,
                                   .merged = keys + tokens,
                                   .chunk_sums = reinterpret_cast<float*>(keys + 2 * tokens),
                                   .tokens = tokens,
                                   .entries = a.size("entries"),
                                   .cols = a.size("cols"),
                                   .dy_stride = a["dy"].stride,
                                   .dtable_stride = a["dtable"].stride,
                                   .padding_id = a->padding_id,
                                   .sorted = sorted_by_block,
                                   .accumulates = a->accumulate};

    const auto [sort, merge, sum_chunks, clear, sum_entries] = steps(a.problem);
    if (tokens > 0) {
      call.launch(sort, {.grid = divide_up(tokens, sorted_by_block), .block = sorted_by_block}, params);
    }
    for (; params.sorted < tokens; params.sorted *= 2) {
      call.launch(merge, thread_for_each_run(tokens, 1), params);
      std::swap(params.keys, params.merged);
    }
    if (tokens >= embedding_chunk) {
      call.launch(sum_chunks, thread_for_each_run(tokens / embedding_chunk, params.cols), params);
    }

    // A call that accumulates has nothing to clear unless an id is bad, and so starts few blocks for that.
    LaunchConfig whole_table = thread_for_each_run(params.entries, params.cols);
    whole_table.grid.x = std::min<std::int64_t>(
        whole_table.grid.x, (a->accumulate ? 1 : 64) * std::int64_t{call.gpu().multiprocessors});
    call.launch(clear, whole_table, params);
    if (tokens > 0) {
      call.launch(sum_entries, thread_for_each_run(tokens, params.cols), params);
    }
  }
};

}  // namespace

Operations embedding_operations() {
  return operations_of<Embedding, EmbeddingBackward>();
}

void embedding(Runtime& runtime, const EmbeddingArgs& args, StreamRef stream) {
  run<Embedding>(runtime, args, stream);
}

void embedding_backward(Runtime& runtime, const EmbeddingBackwardArgs& args, StreamRef stream) {
  run<EmbeddingBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const EmbeddingBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<EmbeddingBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
