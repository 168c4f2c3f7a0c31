#include "ops/rope/check.hpp"

#include <algorithm>

#include "core/tensor.hpp"

namespace kiln::ops {
namespace {

/// An axis of one element has no stride to speak of.
RopeStrides strides_of(const Layout& layout) {
  const auto stride = [&](int axis) { return layout.shape()[axis] > 1 ? layout.strides()[axis] : 0; };
  const int rank = layout.rank();
  return {stride(0), rank == 4 ? stride(1) : 0, stride(rank - 2), stride(rank - 1)};
}

bool step_alike(const RopeStrides& a, const RopeStrides& b) {
  return a.position == b.position && a.batch == b.batch && a.head == b.head && a.feature == b.feature;
}

bool is_in_packs(const void* data, const RopeStrides& strides, int pack_size) {
  return strides.feature == 1 && is_aligned(data, access_bytes) &&
         (strides.position | strides.batch | strides.head) % pack_size == 0;
}

/// The angles or cosines, and the sines.
std::array<Rows, 2> check_tables(const Check& check, std::string_view input, const RopeArgs& args) {
  if (args.angles.has_value() == (args.cos.has_value() || args.sin.has_value())) {
    check.refuse("needs either angles, or cos and sin, but has {}",
                 args.angles.has_value() ? "both" : "neither");
  }

  const bool cached = !args.angles.has_value();
  const Argument first = cached ? Argument("cos", args.cos) : Argument("angles", args.angles);
  const Rows table = check.rows(first, 1);
  if (long_axes(first.layout.shape(), first.layout.rank() - 1)[1] != 0) {
    check.refuse("{} has the shape {}, but must be [positions, features], apart from axes of one element",
                 first.name, to_string(first.layout.shape()));
  }
  const Rows sines = cached ? check.rows_like({"sin", args.sin}, first, 1) : Rows();
  check.same_type({"cos", args.cos}, {"sin", args.sin});
  if (table.dtype != DType::f32 && (!cached || table.dtype != args.x.dtype())) {
    check.refuse("{} is {}, but must be f32{}", table.name, name_of(table.dtype),
                 cached ? formatted(" or of {}'s type", input) : "");
  }

  const std::int64_t width = args.x.shape()[args.x.rank() - 1];
  if (args.x.size() > 0 && (table.cols == 0 || table.cols % 2 != 0 || table.cols > width)) {
    check.refuse("{} has {} columns, but needs an even number from 2 to {}'s {} features", table.name,
                 table.cols, input, width);
  }
  if (!args.offsets.has_value() && table.rows < args.x.shape()[0]) {
    check.refuse("{} has {} positions, but {} has {}", table.name, table.rows, input, args.x.shape()[0]);
  }
  return {table, sines};
}

}  // namespace

CheckedRope check_rope(Pass pass, const RopeArgs& args) {
  const Check check(rope_name(pass));
  const std::string_view input = pass == Pass::forward ? "x" : "dy";
  const std::string_view output = pass == Pass::forward ? "y" : "dx";
  const bool packed = args.offsets.has_value();
  const Dims& shape = args.x.shape();
  const Rows x = check.span({input, args.x});
  check.rank({input, args.x}, packed ? 3 : 4,
             packed ? "[tokens, heads, features] with offsets" : "[positions, batch, heads, features]");
  check.enumerator("pairing", args.pairing, Pairing::interleaved);
  const std::int64_t heads = shape[shape.rank() - 2];
  const std::int64_t width = shape[shape.rank() - 1];
  if (std::max(heads, width) > most_rope_features) {
    check.refuse("{} has the shape {}, but can have at most 2^30 heads and features", input,
                 to_string(shape));
  }

  const Rows y = check.output_span({output, args.y}, {input, args.x});
  const auto [table, sines] = check_tables(check, input, args);
  const Rows offsets = packed ? check.dense({"offsets", args.offsets}, DType::i32) : Rows();
  if (packed && (offsets.cols == 0 || args.offsets.rank() != 1)) {
    check.refuse("offsets has the shape {}, but must be [sequences + 1]", to_string(args.offsets.shape()));
  }
  check.same_type({input, args.x}, {output, args.y});
  const RopeStrides x_strides = strides_of(args.x);
  const RopeStrides y_strides = strides_of(args.y);
  if (y.data != x.data || !step_alike(x_strides, y_strides)) {
    check.disjoint(y, x);
  }
  check.disjoint(y, table, sines, offsets);
  check.disjoint(check.status_word(args.status), x, y, table, sines, offsets);

  const RopeOptions options{
      .width = static_cast<std::int32_t>(width),
      .rotated = static_cast<std::int32_t>(table.cols),
      .pass = pass,
      .dtype = x.dtype,
      .table = table.dtype,
      .pairing = args.pairing,
      .cached = !args.angles.has_value(),
      .packed = packed,
  };
  const RopeParams params{
      .x = x.data,
      .y = args.y.data(),
      .first_table = table.data,
      .sines = sines.data,
      .offsets = static_cast<const int*>(offsets.data),
      .status = args.status,
      .x_strides = x_strides,
      .y_strides = y_strides,
      .tokens = shape[0] * (packed ? 1 : shape[1]),
      .batch = packed ? offsets.cols - 1 : shape[1],
      .positions = table.rows,
      .first_table_stride = table.stride,
      .sines_stride = sines.stride,
      .heads = static_cast<int>(heads),
      .head_groups = static_cast<int>(divide_up(heads, rope_heads_per_thread)),
  };

  const int pack_size = pack_size_for({x.dtype});
  const bool in_packs =
      is_in_packs(x.data, x_strides, pack_size) && is_in_packs(y.data, y_strides, pack_size);
  return {options, in_packs ? alignment_of({&table, &sines}, pack_size) : Alignment::elements, params};
}

}  // namespace kiln::ops
