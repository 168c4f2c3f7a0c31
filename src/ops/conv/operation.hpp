// What the declarations of the convolutions and the bottleneck block have in common.
#pragma once

#include "ops/conv/steps.hpp"

namespace kiln::ops {

inline constexpr DTypes conv_types = DTypes(DType::f16) | DType::bf16;

inline constexpr Range conv_stride_range{1, 1 << 16, "from 1 to 65536"};

inline constexpr TensorRules conv_input_rules = {
    .shape = "batch, height, width, channels", .types = conv_types, .strides = Strides::any};

/// Returns the rules of a tensor that the steps take as it lies, or else copy.
constexpr TensorRules image_rules(std::string_view shape, bool optional = false) {
  return {.shape = shape, .types = conv_types, .type_of = "x", .optional = optional, .strides = Strides::any};
}

/// Returns the rules of a tensor that `ConvSteps::undo_epilogue` takes.
constexpr TensorRules pixel_run_rules(std::string_view shape, bool optional = false) {
  return {.shape = shape, .types = conv_types, .type_of = "x", .optional = optional};
}

constexpr TensorRules channel_rules(std::string_view size) {
  return {.shape = size, .optional = true, .strides = Strides::dense};
}

constexpr TensorRules weight_gradient_rules(std::string_view shape) {
  return {.shape = shape, .optional = true, .strides = Strides::any};
}

/// Refuses a tensor that is past the limits of the kernels' 32-bit coordinates, or whose floats are neither
/// f32 nor of x's type.
void check_conv_tensors(const CheckedArguments& arguments, DType dtype);

/// An operation derives from this, and defines `queue(steps, args)`.
template <class Op, Pass ItsPass>
struct ConvOperation {  // NOLINT(bugprone-crtp-constructor-accessibility): no object is ever made
  static constexpr std::string_view common_problems = "dtype=f16,bf16";
  static constexpr std::array fields = {dtype_field("dtype", {.of = "x", .types = conv_types}),
                                        flag_field("portable", {.fallback = "false"})};

  static ConvTarget target_of(const Problem<Op>& p, const Gpu& gpu) {
    return {p.dtype("dtype"), gpu, gpu.has_wgmma() && !p.flag("portable")};
  }

  static std::vector<KernelName> kernels(const Problem<Op>& p, const Gpu& gpu) {
    return conv_step_kernels(target_of(p, gpu), ItsPass);
  }

  static void check(const Checked<Op>& a) { check_conv_tensors(a, a->x.dtype()); }

  static std::size_t workspace_bytes(const Call& call, const Checked<Op>& a) {
    ConvSteps counter(call, target_of(a.problem, call.gpu()), nullptr);
    Op::queue(counter, a.args());
    return counter.scratch_bytes();
  }

  static void run(const Call& call, const Checked<Op>& a) {
    const Scratch scratch(call, a->workspace, workspace_bytes(call, a));
    ConvSteps steps(call, target_of(a.problem, call.gpu()), &scratch);
    Op::queue(steps, a.args());
    steps.crop_outputs();
  }
};

}  // namespace kiln::ops
