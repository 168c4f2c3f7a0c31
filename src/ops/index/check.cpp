#include "ops/index/check.hpp"

#include <algorithm>

#include "ops/common/tile_plan.hpp"

namespace kiln::ops {
namespace {

/// The kernels for runs count the elements of a in 32 bits.
bool is_small(const Rows& source) {
  constexpr std::int64_t most_elements = 1 << 27;
  return source.rows == 0 || std::max(std::abs(source.stride), source.cols) <= most_elements / source.rows;
}

bool is_run_of(const Rows& rows, int pack_size) {
  return rows.stride == rows.cols && is_aligned(rows.data, pack_size * size_of(rows.dtype));
}

/// The last pass has the arguments of them all, with ddy for y.
CheckedIndex check_index_pass(IndexTask task, const IndexMultiplyDoubleBackwardArgs& args) {
  const Check check(index_name(task));
  const Argument source("a", args.a);
  const Argument model("b", args.b);
  const Argument result(task == IndexTask::forward ? "y" : "ddy", args.ddy);
  check.rank(source, 2, "[sources, features]");
  const Rows a = check.rows(source, 1);
  const Rows b = check.rows(model, 1);
  if (a.cols != b.cols) {
    check.refuse("a has {} features, but b has {}", a.cols, b.cols);
  }
  check.same_type(source, model);
  check.required({"index", args.index});
  check.same_leading_axes({"index", args.index}, model);
  check.required(task == IndexTask::forward ? result : Argument("dy", args.dy));

  const Rows dy = check.twin({"dy", args.dy}, model, 1);
  const Rows dda = check.twin({"dda", args.dda}, source, 1);
  const Rows ddb = check.twin({"ddb", args.ddb}, model, 1);
  const Rows y = check.output_twin(result, model, 1);
  const Rows da = check.output_twin({"da", args.da}, source, 1);
  const Rows db = check.output_twin({"db", args.db}, model, 1);

  Footprint memory(check);
  const IndexParams params{
      .walked = {},
      .a = strided(memory.read(a), a),
      .b = strided(memory.read(b), b),
      .dy = strided(memory.read(dy), dy),
      .dda = strided(memory.read(dda), dda),
      .ddb = strided(memory.read(ddb), ddb),
      .index = memory.read<long long>(check.per_row({"index", args.index}, b, DType::i64)),
      .y = strided(memory.written(y, {"b", "dy", "ddb"}), y),
      .da = strided(memory.written(da), da),
      .db = strided(memory.written(db, {"b", "dy", "ddb"}), db),
      .status = memory.written<int>(check.status_word(args.status)),
      .sums = nullptr,
      .sources = a.rows};
  memory.written(check.workspace(args.workspace));

  const IndexOptions options{task, a.dtype};
  const IndexVariant variant{options, static_cast<std::uint8_t>(tile_pack_size(
                                          {&a, &b, &dy, &dda, &ddb, &y, &da, &db}, options.widest_pack()))};
  const int run_pack = variant.as_run().pack_size;
  const bool is_run = variant.pack_size == 1 && b.cols >= run_pack && a.rows > 0 && is_small(a) &&
                      is_small(dda) &&
                      std::ranges::all_of(std::array{&b, &dy, &ddb, &y, &db},
                                          [&](const Rows* it) { return is_run_of(*it, run_pack); });
  return {variant, b.rows, b.cols, is_run ? b.rows / run_pack * run_pack : 0, params, args.workspace, memory};
}

}  // namespace

CheckedIndex check_index_multiply(const IndexMultiplyArgs& args) {
  return check_index_pass(
      IndexTask::forward,
      {.a = args.a, .b = args.b, .index = args.index, .ddy = args.y, .status = args.status});
}

CheckedIndex check_index_multiply(const IndexMultiplyBackwardArgs& args) {
  return check_index_pass(IndexTask::backward, {.dy = args.dy,
                                                .a = args.a,
                                                .b = args.b,
                                                .index = args.index,
                                                .da = args.da,
                                                .db = args.db,
                                                .status = args.status,
                                                .workspace = args.workspace});
}

CheckedIndex check_index_multiply(const IndexMultiplyDoubleBackwardArgs& args) {
  return check_index_pass(IndexTask::double_backward, args);
}

}  // namespace kiln::ops
