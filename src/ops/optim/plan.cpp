#include "ops/optim/plan.hpp"

#include <algorithm>
#include <bit>
#include <initializer_list>

namespace kiln::ops {
namespace {

constexpr KernelFile list_formulas_file = shipped_file("optim/lists.cu");
constexpr KernelFile optimizers_file = shipped_file("optim/optimizers.cu");
constexpr KernelFile per_tensor_file = shipped_file("optim/tensors.cu");

Literal measure_name(Measure measure) {
  constexpr std::array<Literal, 3> names = {"kiln::Measure::nothing", "kiln::Measure::squares",
                                            "kiln::Measure::largest"};
  return names.at(static_cast<std::size_t>(measure));
}

bool has_narrow_moments(const ListUses& lists) {
  return lists[m_slot].dtype != DType::f32 || lists[v_slot].dtype != DType::f32;
}

/// Spells the rule of an optimizer's pass, as optim/optimizers.cu names it.
std::string optimizer_rule(const ListOptions& options, ListPass pass) {
  const bool decoupled = options.has("decoupled");
  const bool averages = options.has("grad_averaging");
  switch (options.op) {
    case ListOp::adam:
    case ListOp::adam_undo: {
      const std::string_view older = options.has("eps_inside_root") ? "inside_root" : "outside_root";
      const std::string_view forward = options.has("reversible") ? "reversible" : "forward";
      return formatted("Adam<{}, kiln::Eps::{}, kiln::Direction::{}>", decoupled,
                       options.has("older") ? older : "corrected",
                       options.op == ListOp::adam ? forward : "undo");
    }
    case ListOp::sgd:
      return formatted(
          "Sgd<{}, {}, {}>", options.has("nesterov"), options.has("decay_after_momentum"),
          device_type(options.has("round_to_nearest") ? options.lists[m_slot].dtype : DType::f32));
    case ListOp::adagrad:
      return formatted("Adagrad<{}>", decoupled);
    case ListOp::novograd:
      return formatted("NovoGrad<{}, {}>", decoupled, averages);
    default:
      break;
  }

  if (pass == ListPass::main && options.finds_lamb_updates()) {
    return formatted("LambMoments<{}, {}>", decoupled, averages);
  }
  const std::string_view moments = has_narrow_moments(options.lists) ? "old_moments" : "new_moments";
  return formatted("LambWeights<{}, {}, {}, kiln::UpdateFrom::{}>", decoupled, averages,
                   options.has("always_adapt"), options.op == ListOp::lamb_apply ? "list" : moments);
}

/// LAMB's first pass only reads the parameters, and one of its passes only reads the moments.
ListUses uses_in_lamb(const ListOptions& options, ListPass pass) {
  ListUses lists = options.lists;
  const auto only_read = [&](std::initializer_list<ListSlot> slots) {
    for (const ListSlot slot : slots) {
      lists[slot] = lists[slot].reads() ? ListUse{lists[slot].dtype, Use::read} : ListUse();
    }
  };

  const bool is_first = pass == ListPass::main;
  const bool advances_last = options.op == ListOp::lamb && has_narrow_moments(lists);
  if (is_first) {
    only_read({params_slot, masters_slot, remainders_slot});
  }
  if (is_first == advances_last) {
    only_read({m_slot, v_slot});
  }
  if (!is_first && !advances_last) {
    lists[grads_slot] = {};
  }
  return lists;
}

}  // namespace

/// Parameters and state in a narrow type take many changes that are smaller than their last place. Parameters
/// that have remainders lose nothing. Rounded to nearest, v would stop moving for good.
bool ListOptions::rounds_stochastically(int slot) const {
  const ListUse& list = lists.at(slot);
  const bool is_split = is_optimizer() && lists[remainders_slot].is_present() &&
                        (slot == params_slot || slot == remainders_slot);
  const bool is_nearest = has("round_to_nearest") && slot != v_slot;
  return op >= ListOp::adam && list.use == Use::update && list.dtype != DType::f32 && !is_split &&
         !is_nearest;
}

Measure ListOptions::measure() const {
  if (has("max") || has("reversible")) {
    return Measure::largest;
  }
  const bool has_norms = has("norms") || op == ListOp::list_norm || op == ListOp::novograd;
  return has_norms || finds_lamb_updates() ? Measure::squares : Measure::nothing;
}

ListBlocking::ListBlocking(const ListUses& lists) {
  int widest = 0;
  int bytes_read = 0;
  for (const ListUse& list : lists) {
    const auto bytes = static_cast<int>(size_of(list.dtype));
    widest = std::max(widest, list.is_present() ? bytes : 0);
    bytes_read += list.reads() ? bytes : 0;
  }

  // A block must first find its chunk, so it has twice the bytes in flight that a row kernel's has. On an
  // H100, half as many cost short lists 8%, and blocks of 256 threads 3%.
  constexpr int bytes_in_flight = 128;
  const int elements = std::clamp(
      static_cast<int>(std::bit_ceil(static_cast<unsigned>(bytes_in_flight / std::max(bytes_read, 1)))),
      chunk_elements / (threads * max_parts), chunk_elements / threads);
  pack_size = widest > 2 ? 4 : 8;
  parts = chunk_elements / (elements * threads);
}

std::string engine_arguments(const ListOptions& options, int count) {
  const ListBlocking blocking(options.lists);
  std::string text = formatted("{}, {}, {}", blocking.pack_size, ListBlocking::threads, blocking.parts);
  for (int slot = 0; slot < count; ++slot) {
    const ListUse& list = options.lists.at(slot);
    text += formatted(", kiln::ListAt<{}, kiln::List<{}, {}, {}, {}>>", slot, device_type(list.dtype),
                      list.reads(), list.writes(), options.rounds_stochastically(slot));
  }
  return text;
}

EnginePass::EnginePass(const ListOptions& of_call, ListPass which, Measure what)
    : options(of_call), pass(which), measure(what) {
  if (which == ListPass::measure) {
    options = {.lists = {{{of_call.lists[0].dtype, Use::read}}}, .op = ListOp::list_norm};
    pass = ListPass::main;
  } else if (options.finds_lamb_updates()) {
    options.lists = uses_in_lamb(of_call, which);
  }
}

KernelName EnginePass::kernel() const {
  return {options.is_optimizer() ? optimizers_file : list_formulas_file, "kiln::each_element", *this};
}

std::string template_argument(const EnginePass& engine) {
  const ListOptions& options = engine.options;
  if (options.op == ListOp::axpby) {
    return formatted("kiln::Axpby<{}, {}>, {}", options.has("check_x"), options.has("check_y"),
                     engine_arguments(options, 3));
  }
  if (options.op == ListOp::clip_by_norm) {
    return "kiln::Clip, " + engine_arguments(options, 1);
  }
  if (!options.is_optimizer()) {
    const bool checks_finite = options.op == ListOp::scale || options.op == ListOp::check_finite;
    return formatted("kiln::Rescale<{}, {}>, {}", measure_name(engine.measure).text, checks_finite,
                     engine_arguments(options, 2));
  }

  const std::string_view split = options.lists[remainders_slot].is_present() ? "remainders" : "own";
  return formatted("kiln::Optimizer<kiln::{}, kiln::Precision::{}>, {}", optimizer_rule(options, engine.pass),
                   options.lists[masters_slot].is_present() ? "masters" : split,
                   engine_arguments(options, extra_slot + 1));
}

KernelName upload_table_kernel() {
  return {per_tensor_file, "kiln::upload_table", int{tensor_threads}};
}

KernelName tensor_norms_kernel(Measure measure) {
  return {per_tensor_file, "kiln::tensor_norms", measure_name(measure)};
}

KernelName total_norm_kernel(Measure measure) {
  return {per_tensor_file, "kiln::total_norm", measure_name(measure)};
}

KernelName count_step_kernel() {
  return {per_tensor_file, "kiln::count_step", int{tensor_threads}};
}

KernelName blend_norms_kernel(const ListOptions& options) {
  return {per_tensor_file, "kiln::blend_norms", measure_name(options.measure()),
          options.has("start_at_zero")};
}

KernelName mark_skips_kernel(const ListOptions& options) {
  return {per_tensor_file, "kiln::mark_skips", options.lists[params_slot].dtype};
}

KernelName check_strided_kernel(const ListOptions& options) {
  return {list_formulas_file, "kiln::check_strided", options.lists[0].dtype};
}

KernelName update_loss_scale_kernel() {
  return {per_tensor_file, "kiln::update_loss_scale", 1};
}

std::vector<KernelName> all_list_kernels(const ListOptions& options) {
  const ListOp op = options.op;
  const Measure measure = options.measure();
  std::vector<KernelName> all;
  const auto add_if = [&](bool is_used, const KernelName& kernel) {
    if (is_used) {
      all.push_back(kernel);
    }
  };

  add_if(!options.has("strided") && op != ListOp::list_update,
         EnginePass(options, ListPass::main, measure).kernel());
  add_if(options.has("strided"), check_strided_kernel(options));
  all.push_back(upload_table_kernel());
  add_if(measure != Measure::nothing, tensor_norms_kernel(measure));
  add_if(measure != Measure::nothing && op != ListOp::adam, total_norm_kernel(measure));

  const bool may_clip = op == ListOp::clip_by_norm || (op >= ListOp::adam && op != ListOp::lamb_apply);
  add_if(may_clip, EnginePass(options, ListPass::measure, Measure::squares).kernel());
  add_if(may_clip, tensor_norms_kernel(Measure::squares));
  add_if(may_clip, total_norm_kernel(Measure::squares));
  add_if(may_clip && op != ListOp::clip_by_norm && op != ListOp::adam_undo, count_step_kernel());

  add_if(op == ListOp::lamb, EnginePass(options, ListPass::weights, Measure::nothing).kernel());
  add_if(op == ListOp::novograd, EnginePass(options, ListPass::measure, measure).kernel());
  add_if(op == ListOp::novograd, blend_norms_kernel(options));
  add_if(options.has("reversible") && options.lists[masters_slot].is_present(), mark_skips_kernel(options));
  return all;
}

}  // namespace kiln::ops
