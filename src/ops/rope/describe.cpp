#include "ops/rope/describe.hpp"

#include "ops/rope/check.hpp"

namespace kiln::ops {
namespace {

template <Pass Which>
std::vector<Recipe> rope_kernels(const Problem& problem, cuda::Capability /*gpu*/) {
  const std::int64_t features = problem.count("features");
  const std::int64_t rotated = problem.count("rotated");
  if (rotated % 2 != 0 || rotated > features || features > most_rope_features) {
    fail(ErrorCode::invalid_argument,
         "rotated is {} and features is {}, but the first must be even and at most the second, which is at "
         "most 2^30",
         rotated, features);
  }

  const RopeOptions options{
      .width = static_cast<std::int32_t>(features),
      .rotated = static_cast<std::int32_t>(rotated),
      .pass = Which,
      .dtype = problem.dtype("dtype"),
      .table = problem.flag("cached") ? problem.dtype("table_dtype") : DType::f32,
      .pairing = problem.flag("interleaved") ? Pairing::interleaved : Pairing::halves,
      .cached = problem.flag("cached"),
      .packed = problem.flag("packed"),
  };
  return distinct_recipes(all_alignments,
                          [&](Alignment alignment) { return choose_rope(options, alignment); });
}

template <Pass Which>
Operation describe_either_rope(std::string_view summary) {
  return {
      .name = rope_name(Which),
      .summary = summary,
      .fields = {{"dtype", FieldType::dtype, "", "type of x and y"},
                 {"features", FieldType::count, "", "features of a head"},
                 {"rotated", FieldType::count, "features", "how many of them are rotated"},
                 {"cached", FieldType::flag, "false", "whether cos and sin are given, and not angles"},
                 {"table_dtype", FieldType::dtype, "f32", "type of cos and sin"},
                 {"packed", FieldType::flag, "false", "whether there are offsets"},
                 {"interleaved", FieldType::flag, "false", "whether neighbours are paired, and not halves"}},
      .common = {{{"dtype", {"bf16"}}, {"features", {"64", "128"}}, {"cached", {"false", "true"}}}},
      .kernels = rope_kernels<Which>,
  };
}

}  // namespace

Operation describe_rope() {
  return describe_either_rope<Pass::forward>("rotary position embedding");
}

Operation describe_rope_backward() {
  return describe_either_rope<Pass::backward>("the gradient of rope");
}

FieldValues fields_of(const RopeOptions& options, std::int64_t /*unused*/) {
  return {
      {"dtype", field_value(options.dtype)},
      {"features", options.width},
      {"rotated", options.rotated},
      {"cached", field_value(options.cached)},
      {"table_dtype", field_value(options.table)},
      {"packed", field_value(options.packed)},
      {"interleaved", field_value(options.pairing == Pairing::interleaved)},
  };
}

}  // namespace kiln::ops
