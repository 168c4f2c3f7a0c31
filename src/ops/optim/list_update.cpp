#include <algorithm>
#include <iterator>
#include <set>
#include <utility>

#include <kiln/ops/list_update.hpp>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "ops/optim/definition.hpp"

namespace kiln::ops {
namespace {

/// Defines what manifests know of a `ListUpdate`. Its own kernel is recorded like any user's.
struct ListUpdateEntry {
  static constexpr std::string_view name = "list_update";
  static constexpr std::string_view summary = "what a ListUpdate needs beside its own kernel";
  static constexpr std::string_view common_problems = "dtype=f32";
  static constexpr std::array fields = {
      dtype_field("dtype", {.meaning = "type of its first list", .types = floats_or_e5m2})};

  static std::vector<KernelName> kernels(const Problem<ListUpdateEntry>& p, const Gpu& /*gpu*/) {
    return all_list_kernels({.lists = {{{p.dtype("dtype"), Use::read}}}, .op = ListOp::list_update});
  }

  static std::size_t usual_scratch_bytes(const Problem<ListUpdateEntry>& /*p*/, const Gpu& /*gpu*/) {
    return usual_list_scratch_bytes;
  }
};

/// Declares the arguments of a `ListUpdate` other than its lists and scalars, which its rule declares.
struct ListUpdateStep {
  using Args = ListUpdateArgs;
  static constexpr ListOp kind = ListOp::list_update;
  static constexpr std::string_view name = "ListUpdate";
  static constexpr std::string_view summary = "an element-wise update of a user's";
  static constexpr std::string_view recorded_as = ListUpdateEntry::name;

  static constexpr auto arguments =
      concatenate(std::array{setting<&Args::step>("step"), skip_word<Args>(), overflow_word<Args>("skip"),
                             workspace_argument<Args>()},
                  scaling_arguments<Args>);
  static constexpr std::array<FieldSpec, 0> fields = {};

  static void check(const Checked<ListUpdateStep>& a) { check_step_number(a, a->step, false); }
};

void check_rule(const ListUpdateRule& rule) {
  constexpr auto refused = ErrorCode::invalid_argument;
  if (!is_identifier(rule.name)) {
    fail(refused, "a ListUpdate cannot be called '{}': that is no identifier", rule.name);
  }
  if (rule.lists.empty() || rule.lists.size() > max_lists || rule.scalars.size() > max_hyperparameters) {
    fail(refused, "{}: it has {} lists and {} scalars, but can have 1 to {} and up to {}", rule.name,
         rule.lists.size(), rule.scalars.size(), int{max_lists}, int{max_hyperparameters});
  }

  std::vector<std::string> names = rule.scalars;
  for (const auto& [name, use] : rule.lists) {
    if (use > Use::update) {
      fail(refused, "{}: the use of '{}' is {}, but must be one of its enumerators", rule.name, name,
           static_cast<int>(use));
    }
    names.push_back(name);
  }

  std::set<std::string> taken = {"step"};
  for (const std::string& name : names) {
    if (!is_identifier(name) || !taken.insert(name).second) {
      fail(refused, "{}: '{}' cannot name a list or scalar: it is no identifier, or is taken", rule.name,
           name);
    }
  }
}

/// Returns the arguments of a call, with the lists and scalars that `rule` declares.
ListArguments arguments_under(const ListUpdateRule& rule, const Checked<ListUpdateStep>& a) {
  if (a->lists.size() != rule.lists.size() || a->scalars.size() != rule.scalars.size()) {
    refuse(a, "it was given {} lists and {} scalars, but its rule has {} and {}", a->lists.size(),
           a->scalars.size(), rule.lists.size(), rule.scalars.size());
  }

  ListArguments arguments(a);
  for (std::size_t i = 0; i < rule.lists.size(); ++i) {
    const auto& [name, use] = rule.lists[i];
    const DType dtype = a->lists[i].dtype().value_or(DType::f32);
    if (!a->lists[i].has_value()) {
      refuse(a, "{} is required, but was left out", name);
    }
    if (!floats_or_e5m2.has(dtype)) {
      refuse(a, "{} is {}, but must be {}", name, name_of(dtype), floats_or_e5m2.text());
    }
    arguments.lists.at(i) = {name, &a->lists[i], ~0U};
    arguments.options.lists.at(i) = {dtype, use};
  }
  for (std::size_t i = 0; i < rule.scalars.size(); ++i) {
    arguments.scalars.at(i) = {rule.scalars[i], &a->scalars[i], &range::finite};
  }

  const Scaling& scaling = a->scaling;
  const bool scales = scaling.scale.value() != 1.0F || scaling.loss_scale.value() != 1.0F ||
                      (scaling.max_norm && scaling.max_norm->value() != 0.0F);
  if (rule.lists.front().use != Use::read && (scales || a.has("overflow"))) {
    refuse(a, "{} the first list, but the rule writes '{}'. Put the gradients first, as Use::read",
           scales ? "scaling applies to" : "overflow tells of", rule.lists.front().name);
  }
  return arguments;
}

/// The user's code is a function of its own, which sees none of the engine's names.
std::string source_of(const ListUpdateRule& rule) {
  std::vector<std::string> parameters;
  std::vector<std::string> lists;
  std::vector<std::string> arguments;
  for (const ListUpdateRule::List& list : rule.lists) {
    parameters.push_back(
        formatted("[[maybe_unused]] {} {}", list.use == Use::read ? "const float" : "float&", list.name));
    arguments.push_back(formatted("x{}", lists.size()));
    lists.push_back("float& " + arguments.back());
  }
  for (const std::string& scalar : rule.scalars) {
    parameters.push_back("[[maybe_unused]] const float " + scalar);
    arguments.push_back(formatted("scalars[{}]", arguments.size() - lists.size()));
  }

  return formatted(R"(#include "optim/engine.cuh"

__device__ inline void kiln_rule({0}, [[maybe_unused]] const int step);

struct KilnUpdate : kiln::Formula<> {{
  __device__ KilnUpdate(const kiln::ListParams& params, int tensor)
      : factor(kiln::gradient_factor(params.scaling, tensor)), step(max(params.step.of(tensor), 0)) {{
    for (int i = 0; i < {1}; ++i) scalars[i] = params.hyperparameters[i].of(tensor);
  }}
  __device__ void operator()({2}) {{ x0 = factor.times(x0); kiln_rule({3}, step); }}

  kiln::Factor factor;
  int step;
  float scalars[{1} + 1];
}};

__device__ inline void kiln_rule({0}, [[maybe_unused]] const int step) {{
#line 1
{4}
}})",
                   join(parameters, ", "), rule.scalars.size(), join(lists, ", "), join(arguments, ", "),
                   rule.code);
}

Program program_of(Runtime& runtime, const ListUpdateRule& rule) {
  const std::string source = source_of(rule);
  return runtime.program(Source::text(source, rule.name), options_with_shipped_headers(source));
}

}  // namespace

struct ListUpdate::State {
  struct Compiled {
    ListUses lists;
    Kernel<void(ListParams)> kernel;
  };

  State(Runtime& owner, ListUpdateRule given)
      : runtime(share_runtime(owner)), rule(std::move(given)), program(program_of(*runtime, rule)) {}

  const Kernel<void(ListParams)>& kernel_for(const ListOptions& options) {
    if (const Compiled* const known =
            kernels.find([&](const Compiled& it) { return it.lists == options.lists; })) {
      return known->kernel;
    }
    const std::string arguments = engine_arguments(options, static_cast<int>(rule.lists.size()));
    return kernels
        .add({options.lists,
              program.kernel<void(ListParams)>("kiln::each_element", {"KilnUpdate", arguments})})
        .kernel;
  }

  std::shared_ptr<Runtime> runtime;
  ListUpdateRule rule;
  Program program;
  GrowingList<Compiled> kernels;
};

ListUpdate::ListUpdate(Runtime& runtime, ListUpdateRule rule) {
  check_rule(rule);
  state_ = std::make_shared<State>(runtime, std::move(rule));
}

void ListUpdate::run(const ListUpdateArgs& args, StreamRef stream) const {
  const Checked<ListUpdateStep> checked(args, state_->rule.name);
  const ListArguments arguments = arguments_under(state_->rule, checked);
  Problem<ListUpdateEntry> problem;
  problem.set("dtype", arguments.options.lists.front().dtype);

  const Call call(*state_->runtime, stream, checked);
  call.set_problem(problem);
  ListCall lists(call, arguments);
  lists.step([&] { lists.run(state_->kernel_for(arguments.options)); });
  call.copy_back();
}

Operations list_update_operations() {
  return operations_of<ListUpdateEntry>();
}

}  // namespace kiln::ops
