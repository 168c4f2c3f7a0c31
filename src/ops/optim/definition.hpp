// What the definitions of the operations on lists share.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>
#include <vector>

#include "core/fail.hpp"
#include "ops/families.hpp"
#include "ops/optim/list_call.hpp"

namespace kiln::ops {

inline constexpr DTypes floats_or_e5m2 = floats | DType::e5m2;

/// Returns the rules of a tensor with so many elements. It may have any strides, since `ListCall` copies it
/// after the lists have been checked against the caller's memory.
constexpr TensorRules list_vector(std::string_view count, bool optional = true, DType dtype = DType::f32) {
  return {
      .shape = count, .match = Match::count, .types = dtype, .optional = optional, .strides = Strides::any};
}

template <class Args>
constexpr ArgumentSpec skip_word() {
  return input<&Args::skip>("skip", {.optional = true});
}

template <class Args>
constexpr ArgumentSpec overflow_word(std::string_view may_be = {}) {
  return update<&Args::overflow>("overflow", {.optional = true, .may_be = may_be});
}

template <class Args>
inline constexpr std::array scaling_arguments = {
    setting<&Args::scaling, &Scaling::scale>("scale", range::finite),
    setting<&Args::scaling, &Scaling::loss_scale>("loss_scale", range::positive),
    setting<&Args::scaling, &Scaling::max_norm>("max_norm", range::finite),
    input<&Args::scaling, &Scaling::norm>("norm", list_vector("1")),
    setting<&Args::scaling, &Scaling::clip_eps>("clip_eps", range::not_negative),
};

inline constexpr FieldSpec max_norm_kind_field =
    flag_field("max", {.of = "norm_kind",
                       .fallback = "false",
                       .meaning = "whether the norm is the largest magnitude, and not L2"});

/// This is enough for the norms of 2^29 elements, or the tables of some thousand tensors that were not
/// prepared.
inline constexpr std::size_t usual_list_scratch_bytes = std::size_t{8} << 20U;

/// Supplies the members that are the same in every definition of an operation on lists. One that is more than
/// a pass of the engine, or a step with one pass, defines its own `launch`.
template <class Op, ListOp Kind>
struct ListOperation {
  static constexpr ListOp kind = Kind;
  static constexpr std::string_view common_problems = "dtype=f32";

  static std::vector<KernelName> kernels(const Problem<Op>& p, const Gpu& /*gpu*/) {
    const ListOptions options = list_options_of(p);
    if (const std::string_view fault = precision_fault(options); !fault.empty()) {
      fail(ErrorCode::invalid_argument, "{}", fault);
    }
    return all_list_kernels(options);
  }

  static std::size_t usual_scratch_bytes(const Problem<Op>& /*p*/, const Gpu& /*gpu*/) {
    return usual_list_scratch_bytes;
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<Op>& a) {
    return needs_workspace(ListArguments(a)) ? ops::workspace_bytes(call.runtime(), leading_list(a)) : 0;
  }

  static void find_sizes(Checked<Op>& a) {
    a.set_size_if_declared("tensors", [&] { return leading_list(a).size(); });
  }

  static void run(const Call& call, const Checked<Op>& a) {
    const ListArguments arguments(a);
    ListCall lists(call, arguments);
    Op::launch(lists, a);
  }

  static void launch(ListCall& lists, const Checked<Op>& /*a*/) {
    if constexpr (Kind >= ListOp::adam) {
      lists.step([&] { lists.run(); });
    } else {
      lists.run();
    }
  }

 private:
  friend Op;
  ListOperation() = default;
};

}  // namespace kiln::ops
