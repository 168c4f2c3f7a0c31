// matmul, and the forward passes of the dense layers.
#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "ops/common/broadcast.hpp"
#include "ops/dense/arguments.hpp"
#include "ops/dense/few_rows.hpp"
#include "ops/dense/large_layers.hpp"
#include "ops/dense/steps.hpp"
#include "ops/families.hpp"

namespace kiln::ops {
namespace {

/// Tries to leave the activation to cuBLASLt. It has ReLU and the tanh form of GELU, and can store z only for
/// GELU.
bool try_fused_activation(const DenseSteps& steps, const Matmul& it) {
  namespace lt = cuda::lt;
  const std::uint32_t bias = it.bias.is_given ? lt::with_bias : 0U;
  if (it.activation == Activation::gelu_tanh) {
    return steps.try_fused(it, {lt::with_gelu | bias | (it.z.is_given ? lt::with_aux : 0U), it.bias, it.z});
  }
  return it.activation == Activation::relu && !it.z.is_given &&
         steps.try_fused(it, {lt::with_relu | bias, it.bias});
}

/// Says whether z may be stored in the result's type before a kernel applies the activation.
bool may_store_z_first(const Matmul& it, const ProductOptions& options) {
  // Past this size f32 sums no longer stay in the L2 cache, and slow the usual layer of a transformer down
  // markedly. GELU of a rounded z overflows only where its true result does.
  constexpr std::int64_t max_cached_sums = std::int64_t{1} << 22U;
  const bool is_large_gelu =
      (it.activation == Activation::gelu_tanh || it.activation == Activation::gelu_erf) && options.fuse &&
      it.c.batch * it.c.rows() * it.c.cols() > max_cached_sums;
  return !it.has_16_bit_result() || !is_curved(it.activation) || is_large_gelu;
}

/// Multiplies into z or c, with the bias if cuBLASLt can add that, and then runs a kernel for the rest.
/// Returns false, with nothing done, if that would round a b before something is added to it.
bool try_multiply_then_activate(const DenseSteps& steps, const Matmul& whole) {
  Matmul first = whole;
  first.c = whole.z.is_given ? whole.z : whole.c;
  DenseMatrix bias = whole.bias;
  if (bias.is_given && steps.try_fused(first, {cuda::lt::with_bias, bias})) {
    bias = {};
  } else if (whole.has_16_bit_result() && (bias.is_given || whole.beta != 0)) {
    return false;
  } else {
    steps.multiply(first);
  }

  const Activation in_place = whole.z.is_given ? Activation::none : whole.activation;
  if (bias.is_given || in_place != Activation::none) {
    steps.activate(first.c, 1, bias, in_place, first.c);
  }
  if (whole.z.is_given) {
    steps.activate(whole.z, 1, {}, whole.activation, whole.c);
  }
  return true;
}

DenseTypes dense_types_of(const Matmul& it) {
  return {it.b.dtype, it.a.dtype, it.c.dtype, (it.bias.is_given ? it.bias : it.c).dtype};
}

/// Queues a matmul or a layer, in the fastest way that rounds its result only once.
void run_matmul(DenseSteps& steps, Matmul it) {
  if (it.c.is_empty()) {
    return;
  }

  const DenseTypes types = dense_types_of(it);
  steps.start(types);
  if (it.a.dtype != it.b.dtype) {
    it.a = steps.round_input(it.a);
  }

  if (has_few_rows(it, steps.options().accumulation, steps.call().gpu())) {
    multiply_few_rows(steps.call(), types, it);
  } else if (it.a.cols() == 0) {
    // The sums have no terms, so a b is 0.
    if (it.z.is_given) {
      steps.activate(it.c, it.beta, it.bias, Activation::none, it.z);
    }
    steps.activate(it.c, it.beta, it.bias, it.activation, it.c);
  } else if (!try_fused_activation(steps, it) &&
             !(steps.options().fuse && is_curved(it.activation) &&
               try_large_layer(steps.call(), types, it)) &&
             !(may_store_z_first(it, steps.options()) && try_multiply_then_activate(steps, it))) {
    steps.multiply_through_f32(it);
  }
}

/// Returns the size of the buffer for an f32 x that has to be rounded to its weight's type.
std::size_t rounded_x_bytes(std::span<const Matmul> layers) {
  std::size_t bytes = 0;
  for (const Matmul& it : layers) {
    if (it.a.dtype != it.b.dtype) {
      bytes = std::max(bytes, DenseSteps::padded_bytes(it.a.rows() * it.a.cols(), it.b.dtype));
    }
  }
  return bytes;
}

std::size_t forward_workspace_bytes(const Call& call, std::span<const Matmul> layers) {
  // A matmul needs its f32 sums in memory only if cuBLASLt turns out to lack the epilogue.
  std::size_t sum_bytes = 0;
  for (const Matmul& it : layers) {
    if (it.has_16_bit_result() && (it.bias.is_given || it.beta != 0 || is_curved(it.activation))) {
      sum_bytes = std::max(sum_bytes, Panels(it.c).scratch_bytes());
    }
  }
  return DenseSteps::workspace_bytes(call, rounded_x_bytes(layers), sum_bytes);
}

Matmul layer_matmul(const Rows& x, const Rows& weight, const Rows& bias, const Rows& y, const Rows& z,
                    Activation activation) {
  return {matrix_of(x), matrix_of(weight).transposed(), matrix_of(y), 1, 0, bias_row_of(bias), activation,
          matrix_of(z)};
}

void check_layer_types(const CheckedArguments& a, const ProductOptions& options, const Rows& x,
                       const Rows& weight, const Rows& y) {
  require_type_or_f32(a, x, weight);
  require_type_or_f32(a, y, weight);
  check_accumulation(a, options, weight);
}

/// Returns a type field of a manifest's entry that must be `dtype` or f32.
DType factor_type_or_f32(std::string_view field, DType value, DType dtype) {
  if (value != dtype && value != DType::f32) {
    fail(ErrorCode::invalid_argument, "{} is {}, but must be f32 or dtype, which is {}", field,
         name_of(value), name_of(dtype));
  }
  return value;
}

constexpr std::array<FieldSpec, 2> result_and_bias_fields(std::string_view result) {
  return {dtype_field("out_dtype", {.of = result, .fallback = "dtype", .meaning = "type of the result"}),
          dtype_field("bias_dtype", {.of = "bias", .fallback = "out_dtype", .meaning = "type of the bias"})};
}

struct BatchedMatmul : UsesCublasLt {
  using Args = MatmulArgs;
  static constexpr std::string_view name = "matmul";
  static constexpr std::string_view summary = "matrix product";

  // The axes of a and b have names of their own, because the flags decide which are m, n and k.
  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::a>("a",
                          either_axis_dense<LeadingAxes::batch>({.shape = "a_batch..., a_rows, a_cols"})),
          input<&Args::b>("b", either_axis_dense<LeadingAxes::batch>(
                                   {.shape = "b_batch..., b_rows, b_cols", .type_of = "a"})),
          update<&Args::c>("c", last_axis_dense<LeadingAxes::batch>({.shape = "batch..., m, n"})),
          input<&Args::bias>("bias", {.shape = "n", .optional = true}),
          setting<&Args::transpose_a>("transpose_a"),
          setting<&Args::transpose_b>("transpose_b"),
          setting<&Args::alpha>("alpha", range::finite),
          setting<&Args::beta>("beta", range::finite),
          activation_argument<Args>(),
      },
      matmul_options<Args>);

  static constexpr auto fields =
      concatenate(std::array{dtype_field("dtype", {.of = "a", .meaning = "type of the factors"})},
                  result_and_bias_fields("c"));

  static Dims batch_axes(const Dims& shape) { return std::span(shape.begin(), shape.end() - 2); }

  /// Tells the shape of c to a caller that has none yet.
  static void find_sizes(Checked<BatchedMatmul>& it) {
    const Dims& a = it->a.shape();
    const Dims& b = it->b.shape();
    if (!it->c.has_value() && a.rank() >= 2 && b.rank() >= 2) {
      it.set_shape("batch", broadcast(batch_axes(a), batch_axes(b)).value_or(batch_axes(a)));
      it.set_size("m", a[a.rank() - (it->transpose_a ? 1 : 2)]);
      it.set_size("n", b[b.rank() - (it->transpose_b ? 2 : 1)]);
    }
  }

  static void check(const Checked<BatchedMatmul>& it) {
    const auto [m, a_terms] = oriented(it.size("a_rows"), it.size("a_cols"), it->transpose_a);
    const auto [b_terms, n] = oriented(it.size("b_rows"), it.size("b_cols"), it->transpose_b);
    if (a_terms != b_terms || m != it.size("m") || n != it.size("n")) {
      refuse(it, "a{} is {} by {} and b{} is {} by {}, so their product is not c, which is {} by {}",
             it->transpose_a ? " transposed" : "", m, a_terms, it->transpose_b ? " transposed" : "", b_terms,
             n, it.size("m"), it.size("n"));
    }
    const Dims batch = batch_axes(it->c.shape());
    for (const Rows* const factor : {&it["a"], &it["b"]}) {
      if (const Dims own = batch_axes(factor->layout->shape()); !broadcasts_to(own, batch)) {
        refuse(it, "{}'s batch axes {} do not broadcast to c's {}", factor->name, to_string(own),
               to_string(batch));
      }
    }

    require_type_or_f32(it, it["c"], it["a"]);
    check_accumulation(it, it->options, it["a"]);
    check_matmul_extents(it, LeadingAxes::batch);
  }

  static std::array<std::int64_t, 2> oriented(std::int64_t rows, std::int64_t cols, bool is_transposed) {
    return {is_transposed ? cols : rows, is_transposed ? rows : cols};
  }

  static std::vector<KernelName> kernels(const Problem<BatchedMatmul>& p, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    return dense_forward_kernels(
        {dtype, dtype, factor_type_or_f32("out_dtype", p.dtype("out_dtype"), dtype), p.dtype("bias_dtype")},
        gpu);
  }

  static Matmul matmul_of(const Checked<BatchedMatmul>& it) {
    const DenseMatrix a = matrix_of(it["a"], LeadingAxes::batch);
    const DenseMatrix b = matrix_of(it["b"], LeadingAxes::batch);
    return {it->transpose_a ? a.transposed() : a,
            it->transpose_b ? b.transposed() : b,
            matrix_of(it["c"], LeadingAxes::batch),
            it->alpha,
            it->beta,
            bias_row_of(it["bias"]),
            it->activation};
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<BatchedMatmul>& it) {
    return forward_workspace_bytes(call, std::array{MatmulBatches(it->a, it->b, it->c).at(matmul_of(it), 0)});
  }

  static void run(const Call& call, const Checked<BatchedMatmul>& it) {
    DenseSteps steps(call, it->options, it->workspace, 0);
    const MatmulBatches batches(it->a, it->b, it->c);
    const Matmul first = matmul_of(it);
    const std::int64_t count = it->c.size() > 0 ? batches.count() : 0;
    for (std::int64_t i = 0; i < count; ++i) {
      run_matmul(steps, batches.at(first, i));
    }
  }
};

struct Linear : UsesCublasLt {
  using Args = LinearArgs;
  static constexpr std::string_view name = "linear";
  static constexpr std::string_view summary = "a dense layer, also of mlp and linear_gelu_linear";

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x", either_axis_dense({.shape = layer_inputs})),
          input<&Args::weight>("weight", either_axis_dense({.shape = "outputs, inputs"})),
          input<&Args::bias>("bias", {.shape = "outputs", .optional = true}),
          output<&Args::y>("y", last_axis_dense({.shape = layer_outputs})),
          output<&Args::z>("z", last_axis_dense({.shape = layer_outputs, .type_of = "y", .optional = true})),
          activation_argument<Args>(),
      },
      matmul_options<Args>);

  static constexpr auto fields =
      concatenate(std::array{dtype_field("dtype", {.of = "weight", .meaning = "type of the factors"}),
                             dtype_field("in_dtype", {.of = "x", .fallback = "dtype"})},
                  result_and_bias_fields("y"));

  static void check(const Checked<Linear>& a) {
    check_layer_types(a, a->options, a["x"], a["weight"], a["y"]);
    check_matmul_extents(a);
  }

  static std::vector<KernelName> kernels(const Problem<Linear>& p, const Gpu& gpu) {
    const DType dtype = p.dtype("dtype");
    return dense_forward_kernels(
        {dtype, factor_type_or_f32("in_dtype", p.dtype("in_dtype"), dtype),
         factor_type_or_f32("out_dtype", p.dtype("out_dtype"), dtype), p.dtype("bias_dtype")},
        gpu);
  }

  static Matmul matmul_of(const Checked<Linear>& a) {
    return layer_matmul(a["x"], a["weight"], a["bias"], a["y"], a["z"], a->activation);
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<Linear>& a) {
    return forward_workspace_bytes(call, std::array{matmul_of(a)});
  }

  static void run(const Call& call, const Checked<Linear>& a) {
    const std::array layer = {matmul_of(a)};
    DenseSteps steps(call, a->options, a->workspace, rounded_x_bytes(layer));
    run_matmul(steps, layer[0]);
  }
};

/// Queues one of several layers, which a manifest lists as a call of `linear`.
void run_as_linear(const Call& call, DenseSteps& steps, const Matmul& layer) {
  const DenseTypes types = dense_types_of(layer);
  Problem<Linear> problem;
  problem.set("dtype", types.factors);
  problem.set("in_dtype", types.x);
  problem.set("out_dtype", types.result);
  problem.set("bias_dtype", types.bias);
  call.set_problem(problem);
  run_matmul(steps, layer);
}

struct LinearGeluLinear {
  using Args = LinearGeluLinearArgs;
  static constexpr std::string_view name = "linear_gelu_linear";
  static constexpr std::string_view summary = "two dense layers with GELU between them";
  static constexpr std::string_view recorded_as = Linear::name;

  static constexpr auto arguments = concatenate(
      std::array{
          input<&Args::x>("x", either_axis_dense({.shape = layer_inputs})),
          input<&Args::weight1>("weight1", either_axis_dense({.shape = "hidden, inputs"})),
          input<&Args::bias1>("bias1", {.shape = "hidden", .optional = true}),
          input<&Args::weight2>("weight2", either_axis_dense({.shape = "outputs, hidden"})),
          input<&Args::bias2>("bias2", {.shape = "outputs", .optional = true}),
          output<&Args::hidden>("hidden", last_axis_dense({.shape = layer_hidden})),
          output<&Args::y>("y", last_axis_dense({.shape = layer_outputs, .may_overlap = "x"})),
          output<&Args::z>("z",
                           last_axis_dense({.shape = layer_hidden, .type_of = "hidden", .optional = true})),
          activation_argument<Args>(),
      },
      matmul_options<Args>);

  static void check(const Checked<LinearGeluLinear>& a) {
    check_layer_types(a, a->options, a["x"], a["weight1"], a["hidden"]);
    check_layer_types(a, a->options, a["hidden"], a["weight2"], a["y"]);
    check_matmul_extents(a);
  }

  static std::array<Matmul, 2> matmuls_of(const Checked<LinearGeluLinear>& a) {
    return {layer_matmul(a["x"], a["weight1"], a["bias1"], a["hidden"], a["z"], a->activation),
            layer_matmul(a["hidden"], a["weight2"], a["bias2"], a["y"], {}, Activation::none)};
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<LinearGeluLinear>& a) {
    return forward_workspace_bytes(call, matmuls_of(a));
  }

  static void run(const Call& call, const Checked<LinearGeluLinear>& a) {
    const std::array layers = matmuls_of(a);
    DenseSteps steps(call, a->options, a->workspace, rounded_x_bytes(layers));
    run_as_linear(call, steps, layers[0]);
    run_as_linear(call, steps, layers[1]);
  }
};

struct Mlp {
  using Args = MlpArgs;
  static constexpr std::string_view name = "mlp";
  static constexpr std::string_view summary = "any number of dense layers";
  static constexpr std::string_view recorded_as = Linear::name;

  // x takes any strides here, because the first layer copies what it cannot take.
  static constexpr auto arguments =
      concatenate(std::array{input<&Args::x>("x", {.shape = layer_inputs, .strides = Strides::any}),
                             records<&Args::layers>("layers", dense_layer_members)},
                  matmul_options<Args>);

  static CheckedLayers<Linear> check_layers(const Checked<Mlp>& a) {
    CheckedLayers<Linear> layers(a, [&](std::size_t i) -> LinearArgs {
      const DenseLayer& it = a->layers[i];
      const ConstTensor x = i == 0 ? a->x : ConstTensor(a->layers[i - 1].y);
      return {x, it.weight, it.bias, it.y, it.z, it.activation, a->options, a->workspace};
    });

    // The layers may take turns with the memory of their x and y.
    layers.check_overlaps([](const Rows& written, const Rows& other) {
      return written.name == "y" && (other.name == "x" || other.name == "y");
    });
    return layers;
  }

  static std::size_t workspace_bytes(const Call& call, const Checked<Mlp>& a) {
    return forward_workspace_bytes(call, check_layers(a).map(Linear::matmul_of));
  }

  static void run(const Call& call, const Checked<Mlp>& a) {
    const CheckedLayers<Linear> layers = check_layers(a);
    layers.check_pointers(call);

    const std::vector<Matmul> matmuls = layers.map(Linear::matmul_of);
    DenseSteps steps(call, a->options, a->workspace, rounded_x_bytes(matmuls));
    for (std::size_t i = 0; i < matmuls.size(); ++i) {
      if (layers.checked[i].needs_copy() == 0) {
        run_as_linear(call, steps, matmuls[i]);
      } else {
        // In a call of its own, the layer's y is copied back before later layers read it or reuse its memory.
        linear(call.runtime(), layers.args[i], call.stream());
      }
    }
  }
};

}  // namespace

Operations dense_operations() {
  return operations_of<BatchedMatmul, Linear, LinearGeluLinear, Mlp>();
}

void matmul(Runtime& runtime, const MatmulArgs& args, StreamRef stream) {
  run<BatchedMatmul>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const MatmulArgs& args, StreamRef stream) {
  return workspace_bytes_of<BatchedMatmul>(runtime, args, stream);
}

void linear(Runtime& runtime, const LinearArgs& args, StreamRef stream) {
  run<Linear>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LinearArgs& args, StreamRef stream) {
  return workspace_bytes_of<Linear>(runtime, args, stream);
}

void linear_gelu_linear(Runtime& runtime, const LinearGeluLinearArgs& args, StreamRef stream) {
  run<LinearGeluLinear>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const LinearGeluLinearArgs& args, StreamRef stream) {
  return workspace_bytes_of<LinearGeluLinear>(runtime, args, stream);
}

void mlp(Runtime& runtime, const MlpArgs& args, StreamRef stream) {
  run<Mlp>(runtime, args, stream);
}

std::size_t workspace_bytes(Runtime& runtime, const MlpArgs& args, StreamRef stream) {
  return workspace_bytes_of<Mlp>(runtime, args, stream);
}

}  // namespace kiln::ops
