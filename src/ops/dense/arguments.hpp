// The declarations and checks that the dense operations share.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>
#include <vector>

#include <kiln/ops/dense.hpp>

#include "core/fail.hpp"
#include "core/tensor.hpp"
#include "ops/common/broadcast.hpp"
#include "ops/common/shipped.hpp"
#include "ops/dense/matmul_plans.hpp"
#include "ops/dense/matrices.hpp"

namespace kiln::ops {

template <LeadingAxes Leading, bool MayBeTransposed>
bool is_cublaslt_layout(const Layout& layout) {
  return suits_cublaslt(layout, Leading, MayBeTransposed);
}

/// Completes the rules of a matrix that only cuBLASLt needs as it is, so that either axis may be the dense
/// one.
template <LeadingAxes Leading = LeadingAxes::rows>
constexpr TensorRules either_axis_dense(TensorRules rules) {
  rules.strides = Strides::any;
  rules.takes = is_cublaslt_layout<Leading, true>;
  return rules;
}

/// Completes the rules of a matrix whose rows must be dense. `Strides::rows` would not do, as it takes rows
/// that overlap or run backwards.
template <LeadingAxes Leading = LeadingAxes::rows>
constexpr TensorRules last_axis_dense(TensorRules rules) {
  rules.strides = Strides::any;
  rules.takes = is_cublaslt_layout<Leading, false>;
  return rules;
}

inline constexpr std::string_view layer_inputs = "rows..., inputs";
inline constexpr std::string_view layer_hidden = "rows..., hidden";
inline constexpr std::string_view layer_outputs = "rows..., outputs";

template <class Args>
constexpr ArgumentSpec activation_argument() {
  return choice<&Args::activation>("activation", "none relu gelu_tanh gelu_erf sigmoid silu");
}

/// Declares the members `options` and `workspace`, with which every dense operation's struct ends.
template <class Args>
inline constexpr std::array matmul_options = {
    choice<&Args::options, &ProductOptions::accumulation>("accumulation", "f32 tf32 f16"),
    setting<&Args::options, &ProductOptions::tune>("tune"),
    setting<&Args::options, &ProductOptions::fuse>("fuse"),
    workspace_argument<Args>(),
};

inline constexpr std::array dense_layer_members = {
    input<&DenseLayer::weight>("weight", {.shape = "outputs, inputs"}),
    input<&DenseLayer::bias>("bias", {.shape = "outputs", .optional = true}),
    update<&DenseLayer::y>("y", {.shape = layer_outputs}),
    update<&DenseLayer::z>("z", {.shape = layer_outputs, .optional = true}),
    update<&DenseLayer::dweight>("dweight", {.shape = "outputs, inputs", .optional = true}),
    update<&DenseLayer::dbias>("dbias", {.shape = "outputs", .optional = true}),
    activation_argument<DenseLayer>(),
};

/// The members of each dense operation that manifests name.
struct UsesCublasLt {
  static constexpr std::string_view common_problems = "dtype=bf16";
  static constexpr bool needs_cublaslt = true;
  static constexpr auto prepare = MatmulPlans::prepare;

  static std::size_t usual_scratch_bytes(const auto& /*problem*/, const Gpu& gpu) {
    return MatmulPlans::max_scratch_bytes(gpu);
  }
};

/// Refuses a tensor that has neither the type of a matmul's `factor` nor f32. It may be left out.
inline void require_type_or_f32(const CheckedArguments& a, const Rows& tensor, const Rows& factor) {
  if (tensor.dtype != factor.dtype && tensor.dtype != DType::f32) {
    refuse(a, "{0} is {1}, but {2} is {3}; {0} must have that type or f32", tensor.name,
           name_of(tensor.dtype), factor.name, name_of(factor.dtype));
  }
}

inline void check_accumulation(const CheckedArguments& a, const ProductOptions& options, const Rows& factor) {
  if (options.accumulation == Accumulation::f16 && factor.dtype != DType::f16) {
    refuse(a, "accumulation is f16, but {} is {}", factor.name, name_of(factor.dtype));
  }
}

/// Refuses a tensor with more rows, columns or matrices than cuBLASLt takes.
inline void check_matmul_extents(const CheckedArguments& a, LeadingAxes leading = LeadingAxes::rows) {
  for (std::uint32_t rest = a.in_memory(); rest != 0; rest &= rest - 1) {
    const Rows& it = a.rows_at(std::countr_zero(rest));
    const auto matrices = [&] { return it.rows / std::max<std::int64_t>(size_from_end(*it.layout, 1), 1); };
    if (it.layout != nullptr && std::max(it.rows, it.cols) > max_matmul_extent &&
        (leading == LeadingAxes::rows ||
         std::max(std::ranges::max(it.layout->shape()), matrices()) > max_matmul_extent)) {
      refuse(a, "{} has the shape {}, but a matmul takes at most 2^31 - 1 rows, columns and matrices",
             it.name, to_string(it.layout->shape()));
    }
  }
}

/// The layers of an MLP, each checked as a call of `Layer`.
template <class Layer>
struct CheckedLayers {
  /// `args_of(i)` returns the arguments of a layer. An error gets the layer's index.
  template <class Mlp, class ArgsOf>
  CheckedLayers(const Checked<Mlp>& mlp, ArgsOf args_of) {
    if (mlp->layers.empty()) {
      mlp.refuse("it has no layers");
    }

    args.reserve(mlp->layers.size());
    checked.reserve(mlp->layers.size());
    for (std::size_t i = 0; i < mlp->layers.size(); ++i) {
      try {
        checked.emplace_back(args.emplace_back(args_of(i)), mlp.caller());
      } catch (const Error& error) {
        fail(error.code(), "{} (in layers[{}]{})", error.what(), i,
             i > 0 ? ", whose x is the previous y" : "");
      }
    }
  }

  /// Refuses a tensor that one layer writes and another uses, unless `may_share(written, other)`.
  template <class MayShare>
  void check_overlaps(MayShare may_share) const {
    for (std::size_t i = 0; i < checked.size(); ++i) {
      for (std::uint32_t rest = checked[i].in_memory(); rest != 0; rest &= rest - 1) {
        const int index = std::countr_zero(rest);
        if (operation_of<Layer>().arguments[index].type == ArgumentType::tensor) {
          check_overlaps_of(i, checked[i].rows_at(index), may_share);
        }
      }
    }
  }

  /// Checks the pointers of all layers, so that none is refused after the first layer has run.
  void check_pointers(const Call& call) const {
    for (const Checked<Layer>& layer : checked) {
      call.check_pointers(layer);
    }
  }

  template <class Result>
  [[nodiscard]] std::vector<Result> map(Result (*function)(const Checked<Layer>&)) const {
    std::vector<Result> results;
    results.reserve(checked.size());
    std::ranges::transform(checked, std::back_inserter(results), function);
    return results;
  }

  std::vector<typename Layer::Args> args;
  std::vector<Checked<Layer>> checked;  // These refer to `args`.

 private:
  template <class MayShare>
  void check_overlaps_of(std::size_t i, const Rows& written, MayShare may_share) const {
    for (std::size_t j = 0; j < checked.size(); ++j) {
      for (std::uint32_t rest = j != i ? checked[j].in_memory() : 0; rest != 0; rest &= rest - 1) {
        const Rows& other = checked[j].rows_at(std::countr_zero(rest));
        if (!may_share(written, other) && overlap(written, other)) {
          refuse(checked[i], "{} overlaps {} in memory (in layers[{}] and layers[{}])", written.name,
                 other.name, i, j);
        }
      }
    }
  }
};

}  // namespace kiln::ops
