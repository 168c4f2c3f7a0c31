// The backward passes of the dense layers.
#include <algorithm>
#include <array>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "ops/dense/arguments.hpp"
#include "ops/dense/steps.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

/// The slopes of GELU and SiLU are found from z, and those of ReLU and the sigmoid from y.
constexpr bool slope_needs_z(Activation activation) {
  return is_curved(activation) && activation != Activation::sigmoid;
}

constexpr bool slope_needs_y(Activation activation) {
  return activation != Activation::none && !slope_needs_z(activation);
}

/// The matrices of one layer's backward pass, other than its dy and dx.
struct BackwardLayer {
  std::int64_t outputs;
  DenseMatrix x;
  DenseMatrix weight;
  DenseMatrix dweight;
  SlopeStep slope;
};

/// Runs the layers of one call from the last to the first.
class BackwardPass {
 public:
  template <class Op>
  BackwardPass(const Call& call, const Checked<Op>& a, std::span<const BackwardLayer> layers, const Rows& dy,
               const Rows& dx)
      : call_(call), layers_(layers), dy_(matrix_of(dy)), dx_(matrix_of(dx)), accumulates_(a->accumulate) {
    std::int64_t widest = 0;
    for (const BackwardLayer& it : layers) {
      const bool uses_callers_dy = &it == &layers.back() && it.slope.activation == Activation::none;
      widest = std::max(widest, uses_callers_dy ? 0 : it.outputs);
      if (it.slope.dbias.is_given) {
        partial_bytes_ = std::max(partial_bytes_, DenseSteps::partial_bytes(call, it.outputs));
      }
    }
    gradient_bytes_ = DenseSteps::padded_bytes(dy_.rows() * widest, dy_.dtype);
  }

  [[nodiscard]] std::size_t workspace_bytes() const {
    std::size_t sum_bytes = 0;
    for (const BackwardLayer& it : layers_) {
      if (accumulates_ && it.dweight.dtype != DType::f32) {
        sum_bytes =
            std::max(sum_bytes, Panels(1, it.dweight.stored_rows, it.dweight.stored_cols).scratch_bytes());
      }
      if (&it != &layers_.back() && is_curved(it.slope.activation) && dy_.dtype != DType::f32) {
        sum_bytes = std::max(sum_bytes, Panels(1, dy_.rows(), it.outputs).scratch_bytes());
      }
    }
    return DenseSteps::workspace_bytes(call_, buffer_bytes(), sum_bytes);
  }

  void run(const ProductOptions& options, const Workspace& workspace);

 private:
  /// The gradient of a layer's y, and what has been done with it so far.
  struct Gradient {
    DenseMatrix matrix;
    bool has_slope = false;  ///< so that it is dz
    bool is_summed = false;  ///< into any dbias
  };

  /// The buffers hold the partial sums of a dbias, and then up to two gradients, which the layers take in
  /// turn.
  [[nodiscard]] std::size_t buffer_bytes() const {
    return partial_bytes_ + std::min<std::size_t>(layers_.size(), 2) * gradient_bytes_;
  }

  DenseMatrix next_buffer(const DenseSteps& steps, std::int64_t cols) {
    std::byte* const memory = steps.buffers() + partial_bytes_ + buffers_used_++ % 2 * gradient_bytes_;
    return DenseMatrix::packed(memory, dy_.dtype, dy_.rows(), cols);
  }

  static void multiply(const DenseSteps& steps, const Matmul& matmul) {
    if (matmul.a.cols() == 0) {
      if (matmul.beta == 0) {
        steps.clear(matmul.c);
      }
    } else if (matmul.adds_to_16_bits()) {
      steps.multiply_through_f32(matmul);
    } else {
      steps.multiply(matmul);
    }
  }

  /// cuBLASLt can write a dbias, but cannot add to one.
  static bool can_fuse_dbias(const SlopeStep& slope) { return slope.dbias.is_given && !slope.accumulates; }

  void find_parameter_gradients(const DenseSteps& steps, const BackwardLayer& layer,
                                const Gradient& dz) const {
    const float beta = accumulates_ ? 1 : 0;
    if (layer.dweight.is_transposed) {
      multiply(steps, {layer.x.transposed(), dz.matrix, layer.dweight.transposed(), 1, beta});
    } else if (layer.dweight.is_given) {
      const Matmul matmul{dz.matrix.transposed(), layer.x, layer.dweight, 1, beta};
      if (!dz.is_summed && can_fuse_dbias(layer.slope) &&
          steps.try_fused(matmul, {cuda::lt::with_sums_of_b, layer.slope.dbias})) {
        return;
      }
      multiply(steps, matmul);
    }

    if (layer.slope.dbias.is_given && !dz.is_summed) {
      steps.apply_slope({Activation::none, {}, layer.slope.dbias, accumulates_}, dz.matrix, {});
    }
  }

  /// Queues the matmul that gives the gradient of the previous layer, with that layer's `slope` if it can.
  static Gradient pass_back(const DenseSteps& steps, const Matmul& matmul, const SlopeStep& slope) {
    constexpr std::uint32_t gelu_slope = cuda::lt::with_gelu_slope | cuda::lt::with_aux;

    // Most of cuBLASLt's algorithms store dy before they apply the slope, and f16 may overflow there.
    if (slope.activation == Activation::gelu_tanh && matmul.c.dtype != DType::f16) {
      if (can_fuse_dbias(slope) &&
          steps.try_fused(matmul, {gelu_slope | cuda::lt::with_column_sums, slope.dbias, slope.saved})) {
        return {.matrix = matmul.c, .has_slope = true, .is_summed = true};
      }
      if (steps.try_fused(matmul, {gelu_slope, {}, slope.saved})) {
        return {.matrix = matmul.c, .has_slope = true};
      }
    }

    // A dy that overflows 16 bits may have a dz that does not.
    if (matmul.has_16_bit_result() && is_curved(slope.activation) && matmul.a.cols() > 0) {
      const bool is_summed = steps.multiply_by_slope_through_f32(matmul, slope);
      return {.matrix = matmul.c, .has_slope = true, .is_summed = is_summed};
    }
    multiply(steps, matmul);
    return {matmul.c};
  }

  const Call& call_;
  std::span<const BackwardLayer> layers_;
  DenseMatrix dy_;
  DenseMatrix dx_;
  bool accumulates_;
  std::size_t partial_bytes_ = 0;
  std::size_t gradient_bytes_ = 0;
  std::size_t buffers_used_ = 0;
};

/// Says whether two layers may add to the same gradient. A dense copy for each would lose one layer's terms.
bool may_share_gradient(const Rows& first, const Rows& second, bool accumulates) {
  const auto is_used_in_place = [](const Layout& it) {
    return it.rank() == 1 ? it.is_dense() : suits_cublaslt(it, LeadingAxes::rows, true);
  };
  return accumulates && is_used_in_place(*first.layout) && is_used_in_place(*second.layout);
}

/// Returns `args` without the inputs that the call does not read, which may have any type and may be
/// overwritten. Returns nothing if it has none.
template <class Args>
std::optional<Args> without_unread(const Args& args,
                                   std::initializer_list<std::pair<ConstTensor Args::*, bool>> inputs) {
  std::optional<Args> rest;
  for (const auto& [input, is_read] : inputs) {
    if (!is_read && (args.*input).has_value()) {
      Args& own = rest ? *rest : rest.emplace(args);
      own.*input = {};
    }
  }
  return rest;
}

struct LinearBackward : UsesCublasLt {
  using Args = LinearBackwardArgs;
  static constexpr std::string_view name = "linear_backward";
  static constexpr std::string_view summary = "the gradients of linear";

  static constexpr TensorRules saved = last_axis_dense({.type_of = "dy", .optional = true});
  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::dy>("dy", last_axis_dense({.shape = layer_outputs})),
          input<&Args::x>("x", either_axis_dense({.shape = layer_inputs, .type_of = "dy", .optional = true})),
          input<&Args::weight>(
              "weight", either_axis_dense({.shape = "outputs, inputs", .type_of = "dy", .optional = true})),
          input<&Args::y>("y", saved),
          input<&Args::z>("z", saved),
          output<&Args::dx>("dx", last_axis_dense({.shape = layer_inputs, .optional = true})),
          update<&Args::dweight>("dweight",
                                 either_axis_dense({.shape = "outputs, inputs", .optional = true})),
          update<&Args::dbias>("dbias", {.shape = "outputs", .optional = true}),
          activation_argument<Args>(),
          setting<&Args::accumulate>("accumulate"),
      },
      matmul_options<Args>);

  static constexpr std::array fields = {
      dtype_field("dtype", {.of = "dy", .meaning = "type of the factors"}),
      dtype_field("bias_dtype", {.of = "dbias", .fallback = "dtype"}),
  };

  static std::optional<Args> rearrange(const Args& args) {
    return without_unread(args, {{&Args::weight, args.dx.has_value()},
                                 {&Args::y, slope_needs_y(args.activation)},
                                 {&Args::z, slope_needs_z(args.activation)}});
  }

  static void check(const Checked<LinearBackward>& a) {
    if (a.has("dx")) {
      a.require("weight");
    }
    if (a.has("dweight")) {
      a.require("x");
    }
    if (slope_needs_z(a->activation)) {
      a.require("z");
    } else if (slope_needs_y(a->activation)) {
      a.require("y");
    }

    require_type_or_f32(a, a["dx"], a["dy"]);
    require_type_or_f32(a, a["dweight"], a["dy"]);
    check_accumulation(a, a->options, a["dy"]);
    check_matmul_extents(a);
  }

  static std::vector<KernelName> kernels(const Problem<LinearBackward>& p, const Gpu& /*gpu*/) {
    const DType dtype = p.dtype("dtype");
    return dense_backward_kernels({dtype, dtype, dtype, p.dtype("bias_dtype")});
  }

  static BackwardLayer layer_of(const Checked<LinearBackward>& a) {
    return {a.size("outputs"),
            matrix_of(a["x"]),
            matrix_of(a["weight"]),
            matrix_of(a["dweight"]),
            {a->activation, matrix_of(slope_needs_z(a->activation) ? a["z"] : a["y"]),
             bias_row_of(a["dbias"]), a->accumulate}};
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<LinearBackward>& a) {
    return BackwardPass(call, a, std::array{layer_of(a)}, a["dy"], a["dx"]).workspace_bytes();
  }

  static void run(const Call& call, const Checked<LinearBackward>& a) {
    BackwardPass(call, a, std::array{layer_of(a)}, a["dy"], a["dx"]).run(a->options, a->workspace);
  }
};

void BackwardPass::run(const ProductOptions& options, const Workspace& workspace) {
  DenseSteps steps(call_, options, workspace, buffer_bytes());
  Gradient gradient{dy_};
  Problem<LinearBackward> problem;
  problem.set("dtype", dy_.dtype);
  for (std::size_t i = layers_.size(); i-- > 0;) {
    const BackwardLayer& layer = layers_[i];
    const DType bias_type = layer.slope.dbias.is_given ? layer.slope.dbias.dtype : dy_.dtype;
    problem.set("bias_dtype", bias_type);
    call_.set_problem(problem);
    steps.start({dy_.dtype, dy_.dtype, dy_.dtype, bias_type});

    if (layer.slope.activation != Activation::none && !gradient.has_slope) {
      const bool is_callers = i + 1 == layers_.size();
      const DenseMatrix dz = is_callers ? next_buffer(steps, layer.outputs) : gradient.matrix;
      steps.apply_slope(layer.slope, gradient.matrix, dz);
      gradient = {.matrix = dz, .has_slope = true, .is_summed = true};
    }
    find_parameter_gradients(steps, layer, gradient);

    if (i > 0) {
      const Matmul matmul{gradient.matrix, layer.weight, next_buffer(steps, layer.weight.cols())};
      gradient = pass_back(steps, matmul, layers_[i - 1].slope);
    } else if (dx_.is_given) {
      multiply(steps, {gradient.matrix, layer.weight, dx_});
    }
  }
}

struct LinearGeluLinearBackward {
  using Args = LinearGeluLinearBackwardArgs;
  static constexpr std::string_view name = "linear_gelu_linear_backward";
  static constexpr std::string_view summary = "the gradients of linear_gelu_linear";
  static constexpr std::string_view recorded_as = LinearBackward::name;

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::dy>("dy", last_axis_dense({.shape = layer_outputs})),
          input<&Args::x>("x", either_axis_dense({.shape = layer_inputs, .type_of = "dy", .optional = true})),
          input<&Args::weight1>(
              "weight1", either_axis_dense({.shape = "hidden, inputs", .type_of = "dy", .optional = true})),
          input<&Args::weight2>("weight2", either_axis_dense({.shape = "outputs, hidden", .type_of = "dy"})),
          input<&Args::z>("z", last_axis_dense({.shape = layer_hidden, .type_of = "dy", .optional = true})),
          input<&Args::hidden>("hidden", last_axis_dense({.shape = layer_hidden, .type_of = "dy"})),
          output<&Args::dx>("dx", last_axis_dense({.shape = layer_inputs, .optional = true})),
          update<&Args::dweight1>("dweight1",
                                  either_axis_dense({.shape = "hidden, inputs", .optional = true})),
          update<&Args::dbias1>("dbias1", {.shape = "hidden", .optional = true}),
          update<&Args::dweight2>(
              "dweight2",
              either_axis_dense({.shape = "outputs, hidden", .optional = true, .may_overlap = "dweight1"})),
          update<&Args::dbias2>("dbias2", {.shape = "outputs", .optional = true, .may_overlap = "dbias1"}),
          activation_argument<Args>(),
          setting<&Args::accumulate>("accumulate"),
      },
      matmul_options<Args>);

  static std::optional<Args> rearrange(const Args& args) {
    return without_unread(
        args, {{&Args::weight1, args.dx.has_value()}, {&Args::z, slope_needs_z(args.activation)}});
  }

  static void check(const Checked<LinearGeluLinearBackward>& a) {
    if (a.has("dx")) {
      a.require("weight1");
    }
    if (a.has("dweight1")) {
      a.require("x");
    }
    if (slope_needs_z(a->activation)) {
      a.require("z");
    }

    for (const auto& [first, second] :
         {std::pair(&a["dweight1"], &a["dweight2"]), {&a["dbias1"], &a["dbias2"]}}) {
      if (overlap(*first, *second) && !may_share_gradient(*first, *second, a->accumulate)) {
        refuse(a, "{} overlaps {} in memory", first->name, second->name);
      }
    }
    for (const Rows* const gradient : {&a["dx"], &a["dweight1"], &a["dweight2"]}) {
      require_type_or_f32(a, *gradient, a["dy"]);
    }
    check_accumulation(a, a->options, a["dy"]);
    check_matmul_extents(a);
  }

  static std::array<BackwardLayer, 2> layers_of(const Checked<LinearGeluLinearBackward>& a) {
    const DenseMatrix hidden = matrix_of(a["hidden"]);
    return {{{a.size("hidden"),
              matrix_of(a["x"]),
              matrix_of(a["weight1"]),
              matrix_of(a["dweight1"]),
              {a->activation, slope_needs_z(a->activation) ? matrix_of(a["z"]) : hidden,
               bias_row_of(a["dbias1"]), a->accumulate}},
             {a.size("outputs"),
              hidden,
              matrix_of(a["weight2"]),
              matrix_of(a["dweight2"]),
              {.dbias = bias_row_of(a["dbias2"]), .accumulates = a->accumulate}}}};
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<LinearGeluLinearBackward>& a) {
    return BackwardPass(call, a, layers_of(a), a["dy"], a["dx"]).workspace_bytes();
  }

  static void run(const Call& call, const Checked<LinearGeluLinearBackward>& a) {
    BackwardPass(call, a, layers_of(a), a["dy"], a["dx"]).run(a->options, a->workspace);
  }
};

struct MlpBackward {
  using Args = MlpBackwardArgs;
  using Layers = CheckedLayers<LinearBackward>;
  static constexpr std::string_view name = "mlp_backward";
  static constexpr std::string_view summary = "the gradients of mlp";
  static constexpr std::string_view recorded_as = LinearBackward::name;

  // These take any strides here, because the first and the last layer copy what they cannot take.
  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::dy>("dy", {.shape = layer_outputs, .strides = Strides::any}),
          input<&Args::x>("x", {.shape = layer_inputs, .optional = true, .strides = Strides::any}),
          records<&Args::layers>("layers", dense_layer_members),
          output<&Args::dx>("dx", {.shape = layer_inputs, .optional = true, .strides = Strides::any}),
          setting<&Args::accumulate>("accumulate"),
      },
      matmul_options<Args>);

  /// Tells the shape of dx to a caller that has neither x nor dx yet.
  static void find_sizes(Checked<MlpBackward>& a) {
    if (!a->x.has_value() && !a->dx.has_value() && !a->layers.empty() && a->layers[0].weight.rank() == 2) {
      a.set_size("inputs", a->layers[0].weight.shape()[1]);
    }
  }

  /// Returns what a layer reads and writes. An inner layer's y stands in for its dy, which has that shape.
  static LinearBackwardArgs layer_args(const Checked<MlpBackward>& a, std::size_t i) {
    const DenseLayer& it = a->layers[i];
    const bool is_last = i + 1 == a->layers.size();
    if (!is_last && !it.y.has_value()) {
      a.refuse("y is required, but was left out");
    }
    if (i > 0 && !it.weight.has_value()) {
      a.refuse("weight is required, but was left out");
    }

    return {.dy = is_last ? a->dy : ConstTensor(it.y),
            .x = i == 0 ? a->x : ConstTensor(a->layers[i - 1].y),
            .weight = i > 0 || a.has("dx") ? it.weight : ConstTensor(),
            .y = slope_needs_y(it.activation) ? it.y : Tensor(),
            .z = slope_needs_z(it.activation) ? it.z : Tensor(),
            .dx = i == 0 ? a->dx : Tensor(),
            .dweight = it.dweight,
            .dbias = it.dbias,
            .activation = it.activation,
            .accumulate = a->accumulate,
            .options = a->options,
            .workspace = a->workspace};
  }

  /// Refuses layers that took turns with the memory of x and their y, since some of those are overwritten.
  static void check_activations_survive(const Checked<MlpBackward>& a, const Layers& layers) {
    // The pass may not read the last y, which is then among no layer's arguments.
    const LinearBackwardArgs last{.dy = a->layers.back().y};
    const Rows last_y = last.dy.has_value() ? Checked<LinearBackward>(last, name)["dy"] : Rows();

    const std::size_t count = layers.checked.size();
    const auto y_of = [&](std::size_t i) -> const Rows& {
      return i + 1 < count ? layers.checked[i]["dy"] : last_y;
    };
    for (std::size_t i = 0; i < count; ++i) {
      if (overlap(y_of(i), a["x"])) {
        refuse(a, "y overlaps x in memory (in layers[{}])", i);
      }
      for (std::size_t j = i + 1; j < count; ++j) {
        if (overlap(y_of(i), y_of(j))) {
          refuse(a, "y overlaps y in memory (in layers[{}] and layers[{}])", i, j);
        }
      }
    }
  }

  static Layers check_layers(const Checked<MlpBackward>& a) {
    Layers layers(a, [&](std::size_t i) { return layer_args(a, i); });
    check_activations_survive(a, layers);
    layers.check_overlaps([&](const Rows& written, const Rows& other) {
      return written.name == other.name && may_share_gradient(written, other, a->accumulate);
    });
    return layers;
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<MlpBackward>& a) {
    return BackwardPass(call, a, check_layers(a).map(LinearBackward::layer_of), a["dy"], a["dx"])
        .workspace_bytes();
  }

  static void run(const Call& call, const Checked<MlpBackward>& a) {
    Layers layers = check_layers(a);
    layers.check_pointers(call);
    for (std::size_t i = 0; i < layers.checked.size(); ++i) {
      if (layers.checked[i].needs_copy() != 0) {
        call.replace_by_dense_copies(layers.checked[i], &layers.args[i]);
        layers.checked[i] = Checked<LinearBackward>(layers.args[i], name);
      }
    }

    const std::vector<BackwardLayer> matrices = layers.map(LinearBackward::layer_of);
    BackwardPass(call, a, matrices, layers.checked.back()["dy"], layers.checked.front()["dx"])
        .run(a->options, a->workspace);
  }
};

}  // namespace

Operations dense_backward_operations() {
  return operations_of<LinearBackward, LinearGeluLinearBackward, MlpBackward>();
}

void linear_backward(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream) {
  run<LinearBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LinearBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<LinearBackward>(runtime, args, stream);
}

void linear_gelu_linear_backward(Runtime& runtime, const LinearGeluLinearBackwardArgs& args,
                                 StreamRef stream) {
  run<LinearGeluLinearBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<LinearGeluLinearBackward>(runtime, args, stream);
}

void mlp_backward(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream) {
  run<MlpBackward>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const MlpBackwardArgs& args, StreamRef stream) {
  return workspace_bytes_of<MlpBackward>(runtime, args, stream);
}

}  // namespace kiln::ops
