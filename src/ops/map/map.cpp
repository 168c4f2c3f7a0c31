#include <algorithm>
#include <cmath>

#include <kiln/ops/map.hpp>

#include "core/tensor.hpp"
#include "ops/common/broadcast.hpp"
#include "ops/families.hpp"
#include "ops/map/programs.hpp"

namespace kiln::ops {
namespace {

constexpr std::array map_input_members = {
    setting<&MapInput::name>("name"),
    input<&MapInput::tensor>("tensor", {.shape = "axes...", .types = map_types, .strides = Strides::any})};

constexpr std::array map_scalar_members = {setting<&MapScalar::name>("name"),
                                           setting<&MapScalar::value>("value")};

constexpr auto map_written_members(DTypes types) {
  return std::array{
      setting<&MapOutput::name>("name"),
      output<&MapOutput::tensor>("tensor", {.shape = "axes...", .types = types, .strides = Strides::any})};
}

constexpr std::array map_output_members = map_written_members(map_types);
constexpr std::array map_total_members = map_written_members(floats);

/// The tensors of a call, checked against each other.
class MapTensors {
 public:
  explicit MapTensors(const CheckedArguments& checked, const MapArgs& args) : checked_(checked) {
    const std::size_t written = args.outputs.size() + args.sums.size() + args.maxima.size();
    if (written == 0) {
      checked.refuse("it has no outputs, sums or maxima");
    }
    if (args.inputs.size() + written > max_map_tensors || args.scalars.size() > max_map_scalars) {
      refuse(checked, "it has {} tensors and {} scalars, but can have at most {} and {}",
             args.inputs.size() + written, args.scalars.size(), int{max_map_tensors}, int{max_map_scalars});
    }

    add_all(args.inputs, MapRole::input, map_input_members);
    add_all(args.outputs, MapRole::output, map_output_members);
    add_all(args.sums, MapRole::sum, map_total_members);
    add_all(args.maxima, MapRole::maximum, map_total_members);
    for (const MapOperand& operand : operands().subspan(args.inputs.size())) {
      check_shape(operand);
      check_overlaps(operand);
    }
  }

  MapTensors(const MapTensors&) = delete;
  MapTensors& operator=(const MapTensors&) = delete;
  ~MapTensors() = default;

  [[nodiscard]] std::span<const MapOperand> operands() const { return std::span(operands_).first(count_); }
  [[nodiscard]] const Dims& shape() const { return shape_; }

  /// A sum of no terms still has to be written.
  [[nodiscard]] bool has_work() const { return operands().back().tensor->layout->size() > 0; }

 private:
  template <class Named>
  void add_all(const std::vector<Named>& tensors, MapRole role, std::span<const ArgumentSpec> members) {
    const DTypes types = members.back().rules.types;
    for (const auto& [name, tensor] : tensors) {
      Rows& rows = rows_[count_] = check_tensor(checked_.caller(), name, tensor, types);
      rows.layout = &tensor;  // An output was checked through a temporary view.
      operands_[count_++] = {&rows, role};

      const std::optional<Dims> whole = broadcast(shape_, tensor.shape());
      if (!whole) {
        refuse(checked_,
               "{} has the shape {}, which does not broadcast against the {} of the tensors before it", name,
               to_string(tensor.shape()), to_string(shape_));
      }
      shape_ = Layout(*whole).shape();  // This refuses more elements than can be counted.
    }
  }

  void check_shape(const MapOperand& written) const {
    const Dims& own = written.tensor->layout->shape();
    if (written.role == MapRole::output && !broadcasts_to(shape_, own)) {
      refuse(checked_, "the output {} has the shape {}, but must have the {} that all tensors broadcast to",
             written.tensor->name, to_string(own), to_string(shape_));
    }
    const Rows& last = *operands().back().tensor;
    if (written.role != MapRole::output &&
        !(broadcasts_to(own, last.layout->shape()) && broadcasts_to(last.layout->shape(), own))) {
      refuse(checked_,
             "{} has the shape {} and {} has {}, but all sums and maxima must be over the same axes",
             written.tensor->name, to_string(own), last.name, to_string(last.layout->shape()));
    }
  }

  void check_overlaps(const MapOperand& written) const {
    const Rows& own = *written.tensor;
    if (own.layout->size() > 0 && overlaps_itself(*own.layout)) {
      refuse(checked_, "the elements of {} overlap each other: it has the shape {} and the strides {}",
             own.name, to_string(own.layout->shape()), to_string(own.layout->strides()));
    }
    for (const MapOperand& other : operands()) {
      const bool may_coincide = written.role == MapRole::output && other.role == MapRole::input;
      if (&other != &written && !(may_coincide && coincide(own, *other.tensor)) &&
          overlap(own, *other.tensor)) {
        refuse(
            checked_, "{} overlaps {} in memory{}", own.name, other.tensor->name,
            may_coincide ? ". To work in place, both need the same address, strides and element size" : "");
      }
    }
  }

  const CheckedArguments& checked_;
  std::array<Rows, max_map_tensors> rows_;
  std::array<MapOperand, max_map_tensors> operands_;
  std::size_t count_ = 0;
  Dims shape_;
};

/// A formula's kernels are recorded like any user's program, so the operation has no kernels of its own.
struct Map {
  using Args = MapArgs;
  static constexpr std::string_view name = "map";
  static constexpr std::string_view summary = "a formula of your own on each element, with sums or maxima";
  static constexpr std::string_view recorded_as{};  // Its program is recorded instead.

  static constexpr std::array arguments = {
      setting<&Args::formula>("formula"),
      records<&Args::inputs>("inputs", map_input_members, {.optional = true}),
      records<&Args::scalars>("scalars", map_scalar_members, {.optional = true}),
      records<&Args::outputs>("outputs", map_output_members, {.optional = true}),
      records<&Args::sums>("sums", map_total_members, {.optional = true}),
      records<&Args::maxima>("maxima", map_total_members, {.optional = true}),
      workspace_argument<Args>(),
  };

  static std::size_t workspace_bytes(const Call& call, const Checked<Map>& a) {
    const MapTensors tensors(a, a.args());
    return tensors.has_work() ? MapPlan(tensors.operands(), tensors.shape(), call.gpu()).partial_bytes() : 0;
  }

  static void run(const Call& call, const Checked<Map>& a) {
    const MapTensors tensors(a, a.args());
    const MapProgram& program = call.state<MapPrograms>().find(call, a.args(), tensors.operands());
    if (!tensors.has_work()) {
      return;
    }
    for (const auto& [tensor, role] : tensors.operands()) {
      if (overlap(a["workspace"], *tensor)) {
        refuse(a, "the workspace overlaps {} in memory", tensor->name);
      }
      call.check_pointer(tensor->name, tensor->layout->size() > 0 ? tensor->data : nullptr);
    }

    MapPlan plan(tensors.operands(), tensors.shape(), call.gpu());
    std::ranges::transform(a->scalars, plan.params.scalars, &MapScalar::value);
    const Scratch scratch(call, a->workspace, plan.partial_bytes());
    plan.params.partials = scratch.as<float>();
    plan.config.stream = call.stream();
    program.kernel(plan.kernel).launch(plan.config, plan.params);
    if (plan.partial_bytes() > 0) {
      plan.plan_merge();
      program.merge_kernel(plan.kernel).launch(plan.config, plan.params);
    }
  }
};

}  // namespace

Operations map_operations() {
  return operations_of<Map>();
}

void map(Runtime& runtime, const MapArgs& args, StreamRef stream) {
  run<Map>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const MapArgs& args, StreamRef stream) {
  return workspace_bytes_of<Map>(runtime, args, stream);
}

}  // namespace kiln::ops
