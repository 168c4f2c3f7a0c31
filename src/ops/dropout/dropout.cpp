#include "ops/common/dropout.hpp"

#include "dropout/params.hpp"
#include "ops/common/row_plan.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile dropout_file = shipped_file("dropout/dropout.cu");

struct DropElements {
  using Args = DropoutArgs;
  static constexpr std::string_view name = "dropout";
  static constexpr std::string_view summary = "dropout, which is also its own gradient";
  static constexpr std::string_view common_problems = "dtype=f32,bf16";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x", {.shape = "axes...", .strides = Strides::dense}),
          input<&Args::residual>("residual", {.type_of = "x", .optional = true, .strides = Strides::dense}),
          output<&Args::y>("y", {.type_of = "x", .may_be = "x residual", .strides = Strides::dense}),
      },
      dropout_arguments<&Args::dropout>);

  static constexpr std::array fields = {dtype_field("dtype", {.of = "x"})};

  /// A row of the batch is one element.
  static Plan plan(const Problem<DropElements>& p, const Batch& batch, const Gpu& /*gpu*/) {
    constexpr int block_elements = dropout_threads * dropout_slots * dropout_run;
    return {{dropout_file, "kiln::drop_elements", p.dtype("dtype")},
            {.grid = divide_up(batch.rows, block_elements), .block = dropout_threads}};
  }

  static void run(const Call& call, const Checked<DropElements>& a) {
    if (const std::int64_t count = a->x.size(); count > 0) {
      call.launch(call.plan(a.problem, {count}),
                  DropElementsParams{a["x"].data, a["residual"].data, a->y.data(), count,
                                     dropout_params(a->dropout)});
    }
  }
};

}  // namespace

Operations dropout_operations() {
  return operations_of<DropElements>();
}

void dropout(Runtime& runtime, const DropoutArgs& args, StreamRef stream) {
  run<DropElements>(runtime, args, stream);
}

}  // namespace kiln::ops
