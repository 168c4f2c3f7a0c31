#include "ops/map/programs.hpp"

#include <algorithm>
#include <set>

#include "core/text.hpp"
#include "ops/common/shipped.hpp"

namespace kiln::ops {
namespace {

std::string_view variable_type(DType dtype) {
  if (floats.has(dtype)) {
    return "float";
  }
  return dtype == DType::i64 ? "long long" : "int";
}

}  // namespace

MapProgram::MapProgram(const Call& call, const MapArgs& args, std::span<const MapOperand> operands)
    : formula_(args.formula) {
  std::set<std::string_view> taken;
  const auto checked = [&](std::string_view name) {
    if (!is_identifier(name) || !taken.insert(name).second) {
      refuse(call, "'{}' cannot name a variable: it is no identifier, or is taken", excerpt(name));
    }
    return std::string(name);
  };
  std::vector<std::string> types;
  for (const auto& [tensor, role] : operands) {
    types.push_back(map_tensor_type(tensors_.size(), tensor->dtype, role));
    tensors_.push_back({checked(tensor->name), tensor->dtype, role});
    if (role != MapRole::input && find_word(formula_, tensor->name) == std::string_view::npos) {
      refuse(call, "the formula does not assign {}. Write it as '{} = ...'", tensor->name, tensor->name);
    }
  }
  for (const MapScalar& scalar : args.scalars) {
    scalars_.push_back(checked(scalar.name));
  }

  // These are in the order that `kernel` and `merge_kernel` rely on.
  const bool reduces = operands.back().role >= MapRole::sum;
  const std::vector<std::string_view> starts =
      reduces ? std::vector<std::string_view>{"map_totals<false, KilnFormula", "map_totals<true, KilnFormula",
                                              "map_merge<false", "map_merge<true"}
              : std::vector<std::string_view>{"map_elements<KilnFormula", "map_transposed<KilnFormula",
                                              "map_tiles<KilnFormula"};
  const std::string text = source();
  ProgramOptions options = options_with_shipped_headers(text);
  for (const std::string_view start : starts) {
    options.together.push_back(formatted("kiln::{}, {}>", start, join(types, ", ")));
  }

  const Program program = call.runtime().program(Source::text(text, "map"), options);
  for (const std::string& name : options.together) {
    kernels_.push_back(program.kernel<void(MapParams)>(name));
  }
}

bool MapProgram::serves(const MapArgs& args, std::span<const MapOperand> operands) const {
  const auto is_same = [](const Variable& own, const MapOperand& given) {
    return own.name == given.tensor->name && own.dtype == given.tensor->dtype && own.role == given.role;
  };
  return formula_ == args.formula && std::ranges::equal(tensors_, operands, is_same) &&
         std::ranges::equal(scalars_, args.scalars, {}, {}, &MapScalar::name);
}

/// The formula is a function of its own, whose messages count its lines from 1.
std::string MapProgram::source() const {
  std::vector<std::string> parameters;
  std::vector<std::string> arguments;
  for (const std::string& name : scalars_) {
    parameters.push_back("[[maybe_unused]] const float " + name);
    arguments.push_back(formatted("scalars[{}]", arguments.size()));
  }
  for (const auto& [name, dtype, role] : tensors_) {
    parameters.push_back(role == MapRole::input
                             ? formatted("[[maybe_unused]] const {} {}", variable_type(dtype), name)
                             : formatted("{}& {}", variable_type(dtype), name));
  }
  arguments.emplace_back("elements...");

  return formatted(R"(#include "map/functions.cuh"
#include "map/{3}.cuh"
__device__ inline void kiln_formula({0});
struct KilnFormula {{
  template <class... Elements>
  static __device__ void apply([[maybe_unused]] const float* scalars, Elements&&... elements) {{
    kiln_formula({1});
  }}
}};
__device__ inline void kiln_formula({0}) {{
  using namespace kiln::formula;
#line 1
{2}
;}})",
                   join(parameters, ", "), join(arguments, ", "), formula_,
                   tensors_.back().role >= MapRole::sum ? "totals" : "elements");
}

const MapProgram& MapPrograms::find(const Call& call, const MapArgs& args,
                                    std::span<const MapOperand> operands) {
  GrowingList<MapProgram>& list = by_length_[args.formula.size() % by_length_.size()];
  const MapProgram* const known = list.find([&](const MapProgram& it) { return it.serves(args, operands); });
  return known != nullptr ? *known : list.add({call, args, operands});
}

}  // namespace kiln::ops
