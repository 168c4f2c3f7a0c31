// Chooses the kernels of an operation on lists. They depend on its types and options, and on no size or GPU.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "ops/common/shipped.hpp"
#include "optim/params.hpp"

namespace kiln::ops {

/// The optimizers come after the operations that have no state, starting with `adam`.
enum class ListOp : std::uint16_t {
  scale,
  axpby,
  cast,
  list_norm,
  clip_by_norm,
  check_finite,
  adam,
  adam_undo,
  sgd,
  adagrad,
  novograd,
  lamb,
  lamb_updates,
  lamb_apply,
  list_update,
};

/// These are the indices of an optimizer's lists in `ListParams::lists`.
enum ListSlot : std::uint8_t {
  grads_slot,
  params_slot,
  masters_slot,
  remainders_slot,
  m_slot,
  v_slot,
  extra_slot
};

/// These are the names of all flag fields. Each is a bit of `ListOptions::flags`.
inline constexpr auto list_flag_names =
    std::to_array<std::string_view>({"norms", "max", "check_x", "check_y", "strided", "decoupled", "older",
                                     "eps_inside_root", "reversible", "nesterov", "decay_after_momentum",
                                     "grad_averaging", "start_at_zero", "always_adapt", "round_to_nearest"});

/// Finds the bit of a flag field at compile time.
struct ListFlag {
  consteval ListFlag(std::string_view name) {
    while (list_flag_names.at(index) != name) {
      ++index;
    }
  }
  consteval ListFlag(const char* name) : ListFlag(std::string_view(name)) {}

  std::uint8_t index = 0;
};

/// Says how a kernel takes one list. The default is a list that is absent.
struct ListUse {
  DType dtype = DType::f32;
  Use use = Use{0xff};

  [[nodiscard]] bool reads() const { return use == Use::read || use == Use::update; }
  [[nodiscard]] bool writes() const { return use == Use::write || use == Use::update; }
  [[nodiscard]] bool is_present() const { return reads() || writes(); }

  bool operator==(const ListUse&) const = default;
};

using ListUses = std::array<ListUse, max_lists>;

/// Holds the fields of any operation on lists, in the form that all of them share.
struct ListOptions {
  ListUses lists = {};
  std::uint16_t flags = 0;
  ListOp op = {};

  [[nodiscard]] bool has(ListFlag flag) const { return (flags >> flag.index & 1U) != 0; }
  [[nodiscard]] bool is_optimizer() const { return op >= ListOp::adam && op != ListOp::list_update; }
  [[nodiscard]] bool is_reversible() const { return op == ListOp::adam_undo || has("reversible"); }

  [[nodiscard]] bool rounds_stochastically(int slot) const;

  /// Says whether the call finds LAMB's updates, which also measures the parameters and those updates.
  [[nodiscard]] bool finds_lamb_updates() const { return op == ListOp::lamb || op == ListOp::lamb_updates; }

  /// Returns what the operation's own pass measures. For NovoGrad, that is its pass over the gradients.
  [[nodiscard]] Measure measure() const;
};

/// Says how the engine deals a chunk to threads.
struct ListBlocking {
  static constexpr int threads = 128;
  static constexpr int max_parts = 4;

  explicit ListBlocking(const ListUses& lists);

  int pack_size;
  int parts;  ///< the blocks that share a chunk
};

/// Returns the engine's template arguments that follow the formula, for one that takes `count` lists.
std::string engine_arguments(const ListOptions& options, int count);

enum class ListPass : std::uint8_t {
  main,     ///< the operation's own formula
  measure,  ///< the norm of the first list
  weights,  ///< LAMB's second pass
};

/// Names an instantiation of the engine, which is one pass over all elements.
struct EnginePass {
  EnginePass(const ListOptions& of_call, ListPass which, Measure what);

  [[nodiscard]] KernelName kernel() const;

  ListOptions options;  ///< has the lists as this pass uses them
  ListPass pass;
  Measure measure;
};

std::string template_argument(const EnginePass& engine);

// These functions name the kernels that run beside the engine.
KernelName upload_table_kernel();
KernelName tensor_norms_kernel(Measure measure);
KernelName total_norm_kernel(Measure measure);
KernelName count_step_kernel();
KernelName blend_norms_kernel(const ListOptions& options);
KernelName mark_skips_kernel(const ListOptions& options);
KernelName check_strided_kernel(const ListOptions& options);
KernelName update_loss_scale_kernel();

/// Returns every kernel that a call may launch, however its lists and settings are given.
std::vector<KernelName> all_list_kernels(const ListOptions& options);

}  // namespace kiln::ops
