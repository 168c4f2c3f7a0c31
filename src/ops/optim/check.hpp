// Checks what the declarations leave to an operation on lists: its lists' tensors, its scalars and its step.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "ops/optim/list_state.hpp"
#include "ops/optim/plan.hpp"

namespace kiln::ops {

/// The scalars of the scaling are numbered after `ListParams::hyperparameters`.
enum ScalingSetting : std::uint8_t {
  scale_setting = max_hyperparameters,
  loss_scale_setting,
  max_norm_setting,
  list_scalar_count,
};

/// Says where the kernels' parameters take each argument and field that an operation declares.
struct ListBinding {
  /// The lists must come first among the `arguments`, in the order of their slots.
  consteval ListBinding(ListOp kind, std::span<const ArgumentSpec> arguments,
                        std::span<const FieldSpec> fields)
      : op(kind) {
    struct Place {
      std::string_view name;
      std::uint8_t index;
    };
    constexpr auto scalars = std::to_array<Place>({{"a", 0},
                                                   {"b", 1},
                                                   {"lr", lr_setting},
                                                   {"beta1", beta1_setting},
                                                   {"momentum", beta1_setting},
                                                   {"beta2", beta2_setting},
                                                   {"dampening", beta2_setting},
                                                   {"eps", eps_setting},
                                                   {"weight_decay", decay_setting},
                                                   {"bias_correction", correction_setting},
                                                   {"scale", scale_setting},
                                                   {"loss_scale", loss_scale_setting}});

    for (std::size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].type == ArgumentType::list) {
        // Adagrad has v without m.
        places.at(i) = arguments[i].name == "v" ? std::uint8_t{v_slot} : static_cast<std::uint8_t>(i);
      } else if (arguments[i].type == ArgumentType::scalar) {
        places.at(i) = std::ranges::find(scalars, arguments[i].name, &Place::name)->index;
      }
    }
    for (std::size_t i = 0; i < fields.size(); ++i) {
      flags.at(i) = fields[i].type == FieldType::flag ? ListFlag(fields[i].name).index : 0;
    }
  }

  ListOp op;
  std::array<std::uint8_t, max_arguments> places = {};  ///< the slot of a list, or a scalar's number
  std::array<std::uint8_t, max_fields> flags = {};      ///< the bit of a flag field
};

template <class Op>
inline constexpr ListBinding list_binding_of{Op::kind, Op::arguments, Op::fields};

/// Returns the options that the fields of a `problem` amount to.
template <class Op>
ListOptions list_options_of(const Problem<Op>& problem) {
  constexpr const ListBinding& binding = list_binding_of<Op>;
  ListOptions options{.op = binding.op};
  for_each_index<Op::fields.size()>([&]<std::size_t I>() {
    constexpr const FieldSpec& field = fields_of<Op>[I];
    if constexpr (field.type == FieldType::flag) {
      options.flags |= static_cast<std::uint16_t>(problem.values[I] << binding.flags[I]);
    } else if constexpr (field.indices.arguments != 0) {
      constexpr int list = std::countr_zero(field.indices.arguments);
      if (problem.values[I] != no_dtype) {
        options.lists[binding.places[list]] = {static_cast<DType>(problem.values[I]),
                                               Op::arguments[list].use};
      }
    }
  });

  // The params are then only a copy of the masters.
  if (options.is_optimizer() && options.lists[masters_slot].is_present()) {
    options.lists[params_slot].use = Use::write;
  }
  return options;
}

/// Returns what is wrong with the types of an optimizer's params, masters and remainders, or "".
std::string_view precision_fault(const ListOptions& options);

/// Returns the list whose tensors a call works on: the first, unless that is one buffer and another is not.
const ListRef& leading_list(const CheckedArguments& checked);

/// Holds the arguments of a call by their places in the kernels' parameters.
struct ListArguments {
  struct List {
    std::string_view name;
    const ListRef* given = nullptr;
    std::uint32_t may_be = 0;  ///< has a bit for each slot whose list it may overwrite in place
  };

  struct Number {
    std::string_view name;
    const Scalar* given = nullptr;
    const Range* range = nullptr;
  };

  /// Reads the tables of `Op`, in a loop that the compiler unrolls.
  template <class Op>
  explicit ListArguments(const Checked<Op>& a) : checked(a), options(list_options_of(a.problem)) {
    constexpr const ListBinding& binding = list_binding_of<Op>;
    for_each_index<Op::arguments.size()>([&]<std::size_t I>() {
      constexpr const ArgumentSpec& argument = arguments_of<Op>[I];
      constexpr ArgumentType type = argument.type;
      if constexpr (type == ArgumentType::list) {
        lists[binding.places[I]] = {argument.name, &argument_in<Op, I>(&a.args()), argument.indices.may_be};
      } else if constexpr (type == ArgumentType::scalar) {
        scalars[binding.places[I]] = {argument.name, &argument_in<Op, I>(&a.args()), &argument.range};
      }
    });

    skip = a.if_declared("skip").template as<const int>();
    overflow = a.if_declared("overflow").template as<int>();
    workspace = a->workspace;
    if constexpr (requires { a->step; }) {
      step = &a->step;
    }
    if constexpr (requires { a->scaling; }) {
      take_scaling(a->scaling);
    }
  }

  /// Takes what `Scaling` has beside its two factors.
  void take_scaling(const Scaling& given);

  const CheckedArguments& checked;
  ListOptions options;
  std::array<List, max_lists> lists = {};
  std::array<Number, list_scalar_count> scalars = {};
  const Step* step = nullptr;
  ScalingParams scaling;  ///< has the defaults of the scalars
  const int* skip = nullptr;
  int* overflow = nullptr;
  Workspace workspace;
  bool needs_own_norm = false;  ///< whether a pass must first find the norm of the gradients
};

/// These are the tests that prepared lists need to pass only once.
enum class ListTest : std::uint8_t { fit_each_other, same_memory_order };

/// Holds a call's lists, once they fit each other and its other arguments. With prepared lists, the checks
/// take the same time for any number of tensors, and allocate nothing. They need no GPU.
class CheckedLists {
 public:
  explicit CheckedLists(const ListArguments& arguments);

  /// Returns the list in `slot`, or null if it is absent.
  const detail::ListState* operator[](int slot) const { return lists_[slot]; }

  /// Returns the state of the `leading_list`.
  [[nodiscard]] const detail::ListState& lead() const { return *lists_[lead_]; }

  /// Returns what `passes` returns, without calling it if all the lists are prepared and have passed this
  /// `test` before.
  template <class Action>
  bool passes_once(ListTest test, Action passes) const {
    if (newest_ == nullptr) {
      return passes();
    }

    detail::ListState::TestKey key = key_;
    key.back() |= static_cast<std::uint64_t>(test) << 32U;
    if (newest_->passed().find([&](const auto& it) { return it == key; }) == nullptr) {
      if (!passes()) {
        return false;
      }
      newest_->passed().add(key);
    }
    return true;
  }

 private:
  void add_list(int slot);
  void require_fit() const;
  void require_writable(int slot) const;
  void require_like_lead(int slot) const;
  void require_apart(int written, int other) const;
  void require_apart_from_lists(const Rows& memory, Use use) const;
  Rows check_on_device(std::string_view name, const ConstTensor& numbers, DType dtype, Use use) const;
  void check_scalar(const ListArguments::Number& scalar, const Rows& counters) const;

  const ListArguments& arguments_;
  std::array<const detail::ListState*, max_lists> lists_ = {};
  std::array<std::optional<detail::ListState>, max_lists> unprepared_;
  int lead_ = -1;
  detail::ListState::TestKey key_ = {};

  // The newest list remembers the tests, so that a list that lasts does not collect those that come and go.
  // It is null unless all are prepared.
  const detail::ListState* newest_ = nullptr;
};

/// Refuses a step number from the host that is out of range, or that is left out although it `is_needed`.
void check_step_number(const CheckedArguments& checked, const Step& step, bool is_needed);

}  // namespace kiln::ops
