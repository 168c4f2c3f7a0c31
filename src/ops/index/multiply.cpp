#include <algorithm>
#include <cstdlib>
#include <limits>
#include <optional>
#include <type_traits>

#include <kiln/memory.hpp>
#include <kiln/ops/index.hpp>

#include "index/params.hpp"
#include "ops/common/tile_plan.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile index_file = shipped_file("index/multiply.cu");
constexpr KernelFile index_sorted_file = shipped_file("index/sorted.cu");

enum class IndexPass : std::uint8_t { forward, backward, double_backward };

/// Names the kernels of one pass and type.
struct IndexKernels {
  IndexPass pass;
  DType dtype;

  /// The backward passes add packs of f32 to da, and are faster if those of a warp are adjacent.
  [[nodiscard]] int widest_pack() const {
    return pack_size_for({pass == IndexPass::forward ? dtype : DType::f32});
  }

  /// The backward passes take single elements of a run, so that a warp's atomics are adjacent.
  [[nodiscard]] int run_pack() const { return pass == IndexPass::forward ? widest_pack() : 1; }

  [[nodiscard]] KernelName by_rows(int pack_size) const { return multiplying(pack_size, "kiln::u64"); }

  /// Returns the kernel that takes dense rows which are no whole number of packs as one run of elements.
  [[nodiscard]] KernelName by_run() const { return multiplying(run_pack(), "unsigned"); }

  /// In f32, the atomics hide behind the other traffic.
  [[nodiscard]] bool can_sort() const { return pass == IndexPass::backward && dtype != DType::f32; }

  [[nodiscard]] KernelName sorted() const {
    return {index_sorted_file, "kiln::index_multiply_backward_sorted", dtype, widest_pack()};
  }

  [[nodiscard]] KernelName rounding(int pack_size) const {
    return {index_file, "kiln::round_index_sums", dtype, pack_size};
  }

  [[nodiscard]] KernelName multiplying(int pack_size, Literal counter) const {
    constexpr std::array<Literal, 3> functions = {"kiln::index_multiply", "kiln::index_multiply_backward",
                                                  "kiln::index_multiply_double_backward"};
    return {index_file, functions.at(static_cast<std::size_t>(pass)), dtype, pack_size, counter};
  }
};

/// The matrices of any pass, where y stands for ddy too. Those that a pass lacks are empty.
struct IndexMatrices {
  const Rows& a;
  const Rows& b;
  const Rows& y;
  const Rows& dy;
  const Rows& da;
  const Rows& db;
  const Rows& dda;
  const Rows& ddb;

  template <class Op>
  static IndexMatrices of(const Checked<Op>& it) {
    const Rows& y = it.if_declared("ddy").name.empty() ? it.if_declared("y") : it.if_declared("ddy");
    return {it["a"],
            it["b"],
            y,
            it.if_declared("dy"),
            it.if_declared("da"),
            it.if_declared("db"),
            it.if_declared("dda"),
            it.if_declared("ddb")};
  }

  [[nodiscard]] std::size_t sum_bytes() const {
    return da.data != nullptr ? a.rows * a.cols * sizeof(float) : 0;
  }

  /// Returns how many of the first rows the kernel for runs can take. It counts the elements of a in 32 bits.
  [[nodiscard]] std::int64_t run_rows(int pack_size) const {
    const auto is_small = [](const Rows& source) {
      constexpr std::int64_t most_elements = 1 << 27;
      return source.rows == 0 ||
             std::max(std::abs(source.stride), source.cols) <= most_elements / source.rows;
    };
    const auto is_run = [&](const Rows* it) {
      return it->stride == it->cols && is_aligned(it->data, pack_size * size_of(it->dtype));
    };
    const bool suits = b.cols >= pack_size && a.rows > 0 && is_small(a) && is_small(dda) &&
                       std::ranges::all_of(std::array{&b, &dy, &ddb, &y, &db}, is_run);
    return suits ? b.rows / pack_size * pack_size : 0;
  }
};

struct WindowPlan {
  IndexWindows windows;
  LaunchConfig config;
};

/// Plans the kernel that sorts, if indices must repeat and each block gets enough rows to pay for sorting.
std::optional<WindowPlan> plan_windows(const IndexMatrices& it, int pack_size, const Gpu& gpu) {
  constexpr std::int64_t most_strip_cols = 256;
  constexpr std::int64_t most_strips = 65535;
  constexpr std::int64_t least_team_rows = 8;
  const std::int64_t rows = it.b.rows;
  const std::int64_t packs = it.b.cols / pack_size;
  const std::int64_t strips = divide_up(packs, most_strip_cols / pack_size);
  if (it.sum_bytes() == 0 || rows < 2 * it.a.rows || it.a.rows > std::numeric_limits<std::int32_t>::max() ||
      strips > most_strips) {
    return std::nullopt;
  }

  // The blocks come in whole waves.
  const std::int64_t resident = std::int64_t{resident_windows} * gpu.multiprocessors;
  const std::int64_t waves = divide_up(divide_up(rows, most_window_rows) * strips, resident);
  const std::int64_t window_rows = divide_up(rows, waves * resident / strips);
  const std::int64_t lanes = divide_up(packs, strips);
  const std::int64_t team_rows = divide_up(window_rows, window_threads / lanes);
  if (team_rows < least_team_rows) {
    return std::nullopt;
  }
  return WindowPlan{
      {rows, static_cast<int>(window_rows), static_cast<int>(team_rows), static_cast<int>(lanes)},
      {.grid = {divide_up(rows, window_rows), strips}, .block = int{window_threads}}};
}

/// Moves the parameters on by so many rows.
void skip_index_rows(IndexParams& params, DType dtype, std::int64_t rows) {
  const auto skip = [&]<class Void>(Strided<Void>& matrix) {
    using Byte = std::conditional_t<std::is_const_v<Void>, const std::byte, std::byte>;
    if (matrix.data != nullptr) {
      matrix.data =
          static_cast<Byte*>(matrix.data) + rows * matrix.stride * static_cast<std::int64_t>(size_of(dtype));
    }
  };
  [&](auto&... matrices) { (skip(matrices), ...); }(params.b, params.dy, params.ddb, params.y, params.db);
  params.index += rows;
}

/// Without a status word, a bad index picks a row of NaN. It belongs to no row of da, so if no other result
/// can show the fault, da's first element takes the place of the status word.
void make_bad_indices_loud(IndexParams& params, IndexPass pass) {
  constexpr int nan_in_every_type = 0x7fff7fff;
  params.stand_in = nan_in_every_type;

  const bool db_picks = pass == IndexPass::backward || params.dda.data != nullptr;
  if (params.y.data == nullptr && (params.db.data == nullptr || !db_picks)) {
    params.status = reinterpret_cast<int*>(params.sums);
    params.status_bits = nan_in_every_type;
  }
}

void launch_index_pass(const Call& call, const IndexKernels& kernels, const IndexMatrices& it,
                       const Rows& index, std::int32_t* status, const Workspace& workspace) {
  const auto read = [](const Rows& matrix) { return strided(matrix.data, matrix); };
  const auto written = [](const Rows& matrix) { return strided(matrix.as(), matrix); };
  IndexParams params{.walked = {},
                     .a = read(it.a),
                     .b = read(it.b),
                     .dy = read(it.dy),
                     .dda = read(it.dda),
                     .ddb = read(it.ddb),
                     .index = index.as<const long long>(),
                     .y = written(it.y),
                     .da = written(it.da),
                     .db = written(it.db),
                     .status = status,
                     .sums = nullptr,
                     .sources = it.a.rows};

  const std::int64_t cols = it.b.cols;
  const auto launch_over = [&](const KernelName& kernel, int pack_size, std::int64_t rows) {
    const std::int64_t block_packs = std::int64_t{flat_threads} * flat_slots(pack_size);
    params.walked = {rows * cols, cols, ~0ULL / cols};
    call.launch(kernel, {.grid = divide_up(rows * cols / pack_size, block_packs), .block = int{flat_threads}},
                params);
  };

  const bool sums_in_place = kernels.dtype == DType::f32 && it.da.stride == cols;
  const Scratch sums(call, workspace, sums_in_place ? 0 : it.sum_bytes());
  if (it.sum_bytes() > 0) {
    params.sums = sums_in_place ? it.da.as<float>() : sums.as<float>();
    zero(call.runtime(), params.sums, it.sum_bytes(), call.stream());
  }
  if (status == nullptr) {
    make_bad_indices_loud(params, kernels.pass);
  }

  const int pack_size =
      tile_pack_size({&it.a, &it.b, &it.dy, &it.dda, &it.ddb, &it.y, &it.da, &it.db}, kernels.widest_pack());
  if (const std::optional plan =
          kernels.can_sort() && pack_size > 1 ? plan_windows(it, pack_size, call.gpu()) : std::nullopt) {
    params.walked.cols = cols;
    call.launch(kernels.sorted(), plan->config, params, plan->windows);
  } else {
    // One launch of the kernel for runs counts its elements in 32 bits.
    constexpr std::int64_t most_run_elements = 1 << 30;
    const int run_pack = kernels.run_pack();
    const std::int64_t run_rows = pack_size == 1 ? it.run_rows(run_pack) : 0;
    for (std::int64_t done = 0; done < run_rows;) {
      const std::int64_t part = std::min(run_rows - done, most_run_elements / (cols * run_pack) * run_pack);
      launch_over(kernels.by_run(), run_pack, part);
      skip_index_rows(params, kernels.dtype, part);
      done += part;
    }
    if (it.b.rows > run_rows) {
      launch_over(kernels.by_rows(pack_size), pack_size, it.b.rows - run_rows);
    }
  }
  if (it.sum_bytes() > 0 && !sums_in_place) {
    launch_over(kernels.rounding(pack_size), pack_size, it.a.rows);
  }
}

template <class Args>
Workspace workspace_of(const Args& args) {
  if constexpr (requires { args.workspace; }) {
    return args.workspace;
  } else {
    return {};
  }
}

constexpr TensorRules like_sources{.shape = "sources, features", .type_of = "a", .optional = true};

/// Has the members that the three passes share.
template <IndexPass Which, class A>
struct IndexOperation {
  using Args = A;
  static constexpr std::string_view common_problems = "dtype=f32,bf16";
  static constexpr std::array fields = {dtype_field("dtype", {.of = "a", .meaning = "type of the matrices"})};
  static constexpr std::array shared_arguments = {
      input<&A::b>("b", {.shape = "rows..., features"}),
      input<&A::a>("a", {.shape = "sources, features", .type_of = "b"}),
      input<&A::index>("index", {.shape = "rows...", .match = Match::count, .types = DType::i64}),
      status_word<A>(),
  };

  template <class Op>
  static std::vector<KernelName> kernels(const Problem<Op>& p, const Gpu& /*gpu*/) {
    const IndexKernels names{Which, p.dtype("dtype")};
    std::vector<KernelName> all = {names.by_rows(names.widest_pack()), names.by_rows(1), names.by_run()};
    if (Which != IndexPass::forward) {
      all.insert(all.end(), {names.rounding(names.widest_pack()), names.rounding(1)});
    }
    if (names.can_sort()) {
      all.push_back(names.sorted());
    }
    return all;
  }

  template <class Op>
  static std::size_t workspace_bytes(const Call& /*call*/, const Checked<Op>& a) {
    return IndexMatrices::of(a).sum_bytes();
  }

  template <class Op>
  static void run(const Call& call, const Checked<Op>& a) {
    const auto matrices = IndexMatrices::of(a);
    if (a->b.size() == 0 && matrices.sum_bytes() == 0) {
      return;
    }

    call.check_pointers(a);  // The sums are cleared before the first launch would check them.
    launch_index_pass(call, {Which, a["a"].dtype}, matrices, a["index"], a->status, workspace_of(a.args()));
  }
};

struct IndexMultiply : IndexOperation<IndexPass::forward, IndexMultiplyArgs> {
  static constexpr std::string_view name = "index_multiply";
  static constexpr std::string_view summary = "rows picked by an index, times other rows";
  static constexpr auto arguments =
      concatenate(shared_arguments, std::array{output<&Args::y>("y", {.type_of = "b", .may_be = "b"})});
};

struct IndexMultiplyBackward : IndexOperation<IndexPass::backward, IndexMultiplyBackwardArgs> {
  static constexpr std::string_view name = "index_multiply_backward";
  static constexpr std::string_view summary = "the gradients of index_multiply";
  static constexpr auto arguments = concatenate(
      shared_arguments, std::array{
                            input<&Args::dy>("dy", {.type_of = "b"}),
                            output<&Args::da>("da", like_sources),
                            output<&Args::db>("db", {.type_of = "b", .optional = true, .may_be = "b dy"}),
                            workspace_argument<Args>(),
                        });
};

struct IndexMultiplyDoubleBackward
    : IndexOperation<IndexPass::double_backward, IndexMultiplyDoubleBackwardArgs> {
  static constexpr std::string_view name = "index_multiply_double_backward";
  static constexpr std::string_view summary = "the gradients of index_multiply_backward";
  static constexpr TensorRules result{.type_of = "b", .optional = true, .may_be = "b dy ddb"};
  static constexpr auto arguments =
      concatenate(shared_arguments, std::array{
                                        input<&Args::dy>("dy", {.type_of = "b"}),
                                        input<&Args::dda>("dda", like_sources),
                                        input<&Args::ddb>("ddb", {.type_of = "b", .optional = true}),
                                        output<&Args::ddy>("ddy", result),
                                        output<&Args::da>("da", like_sources),
                                        output<&Args::db>("db", result),
                                        workspace_argument<Args>(),
                                    });
};

}  // namespace

Operations index_operations() {
  return operations_of<IndexMultiply, IndexMultiplyBackward, IndexMultiplyDoubleBackward>();
}

void index_multiply(Runtime& runtime, const IndexMultiplyArgs& args, StreamRef stream) {
  run<IndexMultiply>(runtime, args, stream);
}

void index_multiply_backward(Runtime& runtime, const IndexMultiplyBackwardArgs& args, StreamRef stream) {
  run<IndexMultiplyBackward>(runtime, args, stream);
}

void index_multiply_double_backward(Runtime& runtime, const IndexMultiplyDoubleBackwardArgs& args,
                                    StreamRef stream) {
  run<IndexMultiplyDoubleBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const IndexMultiplyBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<IndexMultiplyBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const IndexMultiplyDoubleBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<IndexMultiplyDoubleBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
