#include "ops/dense/check.hpp"

#include <algorithm>
#include <limits>
#include <tuple>
#include <vector>

#include "core/tensor.hpp"

namespace kiln::ops {
namespace {

/// cuBLASLt's limit for each extent.
constexpr std::int64_t largest_extent = std::numeric_limits<std::int32_t>::max();

std::string shape_of(const Argument& tensor) {
  return to_string(tensor.layout.shape());
}

/// With a stride that cuBLASLt takes, also where there is only one row.
DenseMatrix with_usable_stride(const Check& check, DenseMatrix matrix) {
  Rows& rows = matrix.stored;
  if (rows.rows <= 1 || matrix.is_empty()) {
    rows.stride = std::max<std::int64_t>(rows.cols, 1);
  }
  if (rows.stride < rows.cols) {
    check.refuse(
        "{} has runs of {} elements that are {} apart, but they must follow each other without overlap",
        rows.name, rows.cols, rows.stride);
  }
  if (std::max({rows.rows, rows.stride, matrix.batch}) > largest_extent) {
    check.refuse(
        "{} has {} runs that are {} apart in a batch of {}, but a product takes at most 2^31 - 1 of each",
        rows.name, rows.rows, rows.stride, matrix.batch);
  }
  return matrix;
}

/// With its leading axes as one.
DenseMatrix flattened(const Check& check, const Argument& tensor) {
  return with_usable_stride(check, {check.rows(tensor, 1)});
}

/// Two axes of which either is dense, and perhaps a batch axis before them.
DenseMatrix any_matrix(const Check& check, const Argument& tensor, int most_axes) {
  DenseMatrix matrix{check.span(tensor)};
  const Dims& shape = tensor.layout.shape();
  const Dims& strides = tensor.layout.strides();
  const int last = shape.rank() - 1;
  if (last < 1 || last >= most_axes) {
    check.refuse("{} has the shape {}, but must be a matrix{}", tensor.name, shape_of(tensor),
                 most_axes > 2 ? " or a batch of them" : "");
  }

  const auto is_dense = [&](int axis) {
    return strides[axis] == 1 || shape[axis] == 1 || tensor.layout.size() == 0;
  };
  matrix.is_transposed = !is_dense(last);
  matrix.batch = last == 2 ? shape[0] : 1;
  matrix.batch_stride = matrix.batch > 1 ? strides[0] : 0;
  if ((matrix.is_transposed && !is_dense(last - 1)) || matrix.batch_stride < 0) {
    check.refuse(
        "{} has the shape {} and the strides {}, but needs a stride of 1 in one of its last two axes, and "
        "none below 0",
        tensor.name, shape_of(tensor), to_string(strides));
  }

  const int outer = matrix.is_transposed ? last : last - 1;
  matrix.stored.rows = shape[outer];
  matrix.stored.cols = shape[matrix.is_transposed ? last - 1 : last];
  matrix.stored.stride = strides[outer];
  return with_usable_stride(check, matrix);
}

DenseMatrix output_matrix(const Check& check, const Argument& tensor, int most_axes) {
  const DenseMatrix matrix = any_matrix(check, tensor, most_axes);
  if (matrix.is_transposed) {
    check.refuse("{} has the strides {}, but its last axis must be dense", tensor.name,
                 to_string(tensor.layout.strides()));
  }
  if (matrix.batch > 1) {
    std::ignore = check.output_span(tensor, tensor);
  }
  return matrix;
}

/// An optional vector with an element for each of the `model`'s last axis.
DenseMatrix per_output(const Check& check, const Argument& tensor, const Argument& model) {
  return {check.per_column(tensor, model, 1)};
}

void require_result_type(const Check& check, const Argument& result, const Argument& factor) {
  if (result.given && result.dtype != factor.dtype && result.dtype != DType::f32) {
    check.refuse("{} is {}, but {} is {}; a product has the type of its factors, or f32", result.name,
                 name_of(result.dtype), factor.name, name_of(factor.dtype));
  }
}

void require_same_rows(const Check& check, const Argument& tensor, const Argument& model) {
  const Dims& own = tensor.layout.shape();
  const Dims& wanted = model.layout.shape();
  if (own.rank() != wanted.rank() || !std::equal(own.begin(), own.end() - 1, wanted.begin())) {
    check.refuse("{} has the shape {}, but {} has {}; they may differ only in the last axis", tensor.name,
                 shape_of(tensor), model.name, shape_of(model));
  }
}

/// That a layer with this [outputs, inputs] `weight` has so many `features` on the side of this `axis`.
void require_features(const Check& check, const Argument& weight, int axis, const Argument& features) {
  if (features.layout.shape()[features.layout.rank() - 1] != weight.layout.shape()[axis]) {
    check.refuse("{} has the shape {}, but {} has {}, which is [outputs, inputs]", features.name,
                 shape_of(features), weight.name, shape_of(weight));
  }
}

void require_options(const Check& check, const ProductOptions& options, Activation activation,
                     const Argument& factor) {
  check.enumerator("activation", activation, Activation::sigmoid);
  check.enumerator("accumulation", options.accumulation, Accumulation::f16);
  if (options.accumulation == Accumulation::f16 && factor.dtype != DType::f16) {
    check.refuse("accumulation is f16, but {} is {}", factor.name, name_of(factor.dtype));
  }
}

/// A batch is taken as one run, from its first element to its last.
Rows memory_of(const DenseMatrix& matrix) {
  Rows rows = matrix.stored;
  rows.stride = matrix.batch > 1 || rows.rows <= 1 ? 0 : rows.stride;
  rows.cols =
      matrix.batch > 1 ? static_cast<std::int64_t>((rows.end - rows.begin) / size_of(rows.dtype)) : rows.cols;
  return rows;
}

template <class... Others>
void require_apart(const Check& check, const DenseMatrix& output, const Others&... others) {
  check.disjoint(memory_of(output), memory_of(others)...);
}

DenseProduct with_outputs_apart(const Check& check, const DenseProduct& it, const Workspace& workspace) {
  require_apart(check, it.c, it.a, it.b, it.bias, it.z);
  require_apart(check, it.z, it.a, it.b, it.bias);
  require_apart(check, {check.workspace(workspace)}, it.a, it.b, it.c, it.bias, it.z);
  return it;
}

/// `check_pair(one, other)` for each layer with each, also itself. Where layers have no names of their own,
/// an error gets their indices.
template <class Layer, class CheckPair>
void check_pairs(std::span<const Layer> layers, Naming naming, CheckPair check_pair) {
  for (std::size_t i = 0; i < layers.size(); ++i) {
    for (std::size_t j = 0; j < layers.size(); ++j) {
      try {
        check_pair(layers[i], layers[j]);
      } catch (const Error& error) {
        if (naming == Naming::own) {
          throw;
        }
        fail(error.code(), "{} (in layers[{}]{})", error.what(), i,
             i == j ? "" : formatted(" and layers[{}]", j));
      }
    }
  }
}

}  // namespace

DenseProduct check_matmul(const MatmulArgs& args) {
  const Check check("matmul");
  const Argument a("a", args.a);
  const Argument b("b", args.b);
  const Argument c("c", args.c);
  DenseProduct it{any_matrix(check, a, 3),
                  any_matrix(check, b, 3),
                  output_matrix(check, c, 3),
                  args.alpha,
                  args.beta,
                  per_output(check, {"bias", args.bias}, c),
                  args.activation};
  it.a = args.transpose_a ? it.a.transposed() : it.a;
  it.b = args.transpose_b ? it.b.transposed() : it.b;

  if (it.a.cols() != it.b.rows() || it.c.rows() != it.a.rows() || it.c.cols() != it.b.cols()) {
    check.refuse("a{} is {} by {} and b{} is {} by {}, so their product is not c, which is {} by {}",
                 args.transpose_a ? " transposed" : "", it.a.rows(), it.a.cols(),
                 args.transpose_b ? " transposed" : "", it.b.rows(), it.b.cols(), it.c.rows(), it.c.cols());
  }
  for (const DenseMatrix* const factor : {&it.a, &it.b}) {
    if (factor->batch != 1 && factor->batch != it.c.batch) {
      check.refuse("{} is a batch of {}, but c is one of {}", factor->stored.name, factor->batch, it.c.batch);
    }
  }

  check.same_type(a, b);
  require_result_type(check, c, a);
  require_options(check, args.options, args.activation, a);
  check.finite("alpha", args.alpha);
  check.finite("beta", args.beta);
  return with_outputs_apart(check, it, args.workspace);
}

DenseProduct check_layer(const Check& check, const LinearArgs& args, const LayerNames& names) {
  const Argument x(names.x, args.x);
  const Argument weight(names.weight, args.weight);
  const Argument y(names.y, args.y);
  const Argument z("z", args.z);
  DenseProduct it{flattened(check, x), any_matrix(check, weight, 2).transposed(), flattened(check, y)};
  require_features(check, weight, 1, x);
  require_features(check, weight, 0, y);
  require_same_rows(check, y, x);
  it.bias = per_output(check, {names.bias, args.bias}, y);
  it.activation = args.activation;
  it.z = z.given ? with_usable_stride(check, {check.rows_like(z, y, 1)}) : DenseMatrix();

  if (x.dtype != DType::f32) {
    check.same_type(weight, x);
  }
  check.same_type(y, z);
  require_result_type(check, y, weight);
  require_options(check, args.options, args.activation, weight);
  return with_outputs_apart(check, it, args.workspace);
}

void check_layers_apart(const Check& check, std::span<const DenseProduct> layers, Naming naming) {
  check_pairs(layers, naming, [&](const DenseProduct& it, const DenseProduct& other) {
    if (&other != &it) {
      require_apart(check, it.c, other.b, other.bias);
      require_apart(check, it.z, other.a, other.b, other.bias, other.c, other.z);
    }
  });
}

void check_activations_kept(const Check& check, const MlpBackwardArgs& args) {
  const auto memory = [&](const Argument& it) { return it.given ? flattened(check, it) : DenseMatrix(); };
  const DenseMatrix x = memory({"x", args.x});
  std::vector<DenseMatrix> ys(args.layers.size());
  std::ranges::transform(args.layers, ys.begin(), [&](const DenseLayer& it) { return memory({"y", it.y}); });
  check_pairs<DenseMatrix>(ys, Naming::by_index, [&](const DenseMatrix& y, const DenseMatrix& other) {
    require_apart(check, y, &other == &y ? x : other);
  });
}

LayerGradients check_layer_backward(const Check& check, const LinearBackwardArgs& args, bool passes_on,
                                    const LayerNames& names) {
  const Argument dy(names.dy, args.dy);
  const Argument x(names.x, args.x);
  const Argument weight(names.weight, args.weight);
  const Argument dweight(names.dweight, args.dweight);
  LayerGradients it{.outputs = flattened(check, dy).cols(), .activation = args.activation};
  require_options(check, args.options, args.activation, dy);

  if (passes_on) {
    it.weight = any_matrix(check, weight, 2);
    it.inputs = it.weight.cols();
    require_features(check, weight, 0, dy);
    check.same_type(dy, weight);
  }
  if (x.given || dweight.given) {
    it.x = flattened(check, x);
    require_same_rows(check, x, dy);
    check.same_type(dy, x);
  }
  if (x.given && passes_on) {
    require_features(check, weight, 1, x);
  }
  if (dweight.given) {
    it.dweight = output_matrix(check, dweight, 2);
    require_features(check, dweight, 0, dy);
    require_features(check, dweight, 1, x);
    require_result_type(check, dweight, dy);
  }
  if (args.activation != Activation::none) {
    const bool is_gelu = args.activation == Activation::gelu_tanh || args.activation == Activation::gelu_erf;
    const Argument kept = is_gelu ? Argument("z", args.z) : Argument(names.y, args.y);
    it.kept = with_usable_stride(check, {check.rows_like(kept, dy, 1)});
    check.same_type(dy, kept);
  }
  it.dbias = per_output(check, {names.dbias, args.dbias}, dy);
  return it;
}

OuterGradients check_outer_gradients(const Check& check, const MlpBackwardArgs& args,
                                     std::span<const LayerGradients> layers, Naming naming) {
  const Argument dy("dy", args.dy);
  const Argument dx("dx", args.dx);
  const OuterGradients outer{flattened(check, dy), dx.given ? flattened(check, dx) : DenseMatrix()};
  if (dx.given) {
    require_same_rows(check, dx, dy);
    require_result_type(check, dx, dy);
    if (outer.dx.cols() != layers.front().inputs) {
      check.refuse("dx has the shape {}, but {} has {} inputs", shape_of(dx),
                   layers.front().weight.stored.name, layers.front().inputs);
    }
  }

  const DenseMatrix workspace{check.workspace(args.workspace)};
  require_apart(check, outer.dx, outer.dy, workspace);
  require_apart(check, workspace, outer.dy);
  check_pairs(layers, naming, [&](const LayerGradients& it, const LayerGradients& other) {
    if (&other == &it) {
      require_apart(check, outer.dx, it.x, it.weight, it.kept, it.dweight, it.dbias);
      require_apart(check, workspace, it.x, it.weight, it.kept, it.dweight, it.dbias);
      require_apart(check, it.dweight, outer.dy);
      require_apart(check, it.dbias, outer.dy);
    } else if (!args.accumulate) {  // with that, layers that share their parameters add to the same gradients
      require_apart(check, it.dweight, other.dweight);
      require_apart(check, it.dbias, other.dbias);
    }
    require_apart(check, it.dweight, other.x, other.weight, other.kept, other.dbias);
    require_apart(check, it.dbias, other.x, other.weight, other.kept);
  });
  return outer;
}

}  // namespace kiln::ops
