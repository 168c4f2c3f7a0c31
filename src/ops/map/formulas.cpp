// The operations that are formulas of `map`, which kernels_src/map/formulas.cu has.
#include <kiln/ops/map.hpp>

#include "core/tensor.hpp"
#include "core/text.hpp"
#include "ops/common/broadcast.hpp"
#include "ops/families.hpp"
#include "ops/map/plan.hpp"

namespace kiln::ops {
namespace {

constexpr KernelFile formulas_file = shipped_file("map/formulas.cu");

/// The types of a formula's tensors, of which the `inputs` come first.
struct FormulaTypes {
  std::uint8_t inputs;
  std::uint8_t outputs;
  std::array<DType, 5> dtypes;

  [[nodiscard]] MapRole role(std::size_t index) const {
    return index < inputs ? MapRole::input : MapRole::output;
  }
};

std::string template_argument(const FormulaTypes& types) {
  std::vector<std::string> names(types.inputs + types.outputs);
  for (std::size_t i = 0; i < names.size(); ++i) {
    names[i] = map_tensor_type(i, types.dtypes.at(i), types.role(i));
  }
  return join(names, ", ");
}

struct ShippedFormula {
  Literal name;
  FormulaTypes types;

  [[nodiscard]] KernelName kernel(MapKernel kind) const {
    if (kind == MapKernel::tiles) {
      return {formulas_file, "kiln::map_tiles", name, types};
    }
    return kind == MapKernel::transposed ? KernelName(formulas_file, "kiln::map_transposed", name, types)
                                         : KernelName(formulas_file, "kiln::map_elements", name, types);
  }
};

/// Gives an operation its kernels and its launch. Its tensors are its first arguments, in the order of
/// `Op::formula`.
template <class Op>
struct RunsFormula {  // NOLINT(bugprone-crtp-constructor-accessibility): no object is ever made
  static std::vector<KernelName> kernels(const Problem<Op>& p, const Gpu& /*gpu*/) {
    const ShippedFormula formula = Op::formula(p);
    return {formula.kernel(MapKernel::elements), formula.kernel(MapKernel::transposed),
            formula.kernel(MapKernel::tiles)};
  }

  static void run(const Call& call, const std::same_as<Checked<Op>> auto& a) {
    const ShippedFormula formula = Op::formula(a.problem);
    std::array<MapOperand, FormulaTypes().dtypes.size()> all{};
    const std::span operands = std::span(all).first(formula.types.inputs + formula.types.outputs);
    for (std::size_t i = 0; i < operands.size(); ++i) {
      operands[i] = {&a.rows_at(i), formula.types.role(i)};
    }
    const Layout& result = *operands.back().tensor->layout;
    if (result.size() == 0) {
      return;
    }

    MapPlan plan(operands, result.shape(), call.gpu());  // NOLINT(misc-const-correctness): not for every Op
    if constexpr (requires { a->alpha; }) {
      plan.params.scalars[0] = a->alpha;
    }
    call.launch(formula.kernel(plan.kernel), plan.config, plan.params);
  }
};

constexpr TensorRules with_any_strides(TensorRules rules) {
  rules.shape = rules.shape.empty() ? "axes..." : rules.shape;
  rules.strides = Strides::any;
  return rules;
}

struct Add : RunsFormula<Add> {
  using Args = AddArgs;
  static constexpr std::string_view name = "add";
  static constexpr std::string_view summary = "the sum of two tensors, which broadcast";
  static constexpr std::string_view common_problems = "dtype=f32,bf16";

  static constexpr std::array arguments = {
      input<&Args::a>("a", with_any_strides({.shape = "a_axes..."})),
      input<&Args::b>("b", with_any_strides({.shape = "b_axes..."})),
      output<&Args::y>("y", with_any_strides({.may_be = "a b"})),
      setting<&Args::alpha>("alpha", range::finite),
  };

  static constexpr std::array fields = {dtype_field("dtype", {.of = "a"}),
                                        dtype_field("b_dtype", {.of = "b", .fallback = "dtype"}),
                                        dtype_field("out_dtype", {.of = "y", .fallback = "dtype"})};

  /// Tells the shape of y to a caller that has none yet.
  static void find_sizes(Checked<Add>& it) {
    const std::optional<Dims> shape = broadcast(it->a.shape(), it->b.shape());
    if (!shape) {
      refuse(it, "a has the shape {} and b has {}, which do not broadcast", to_string(it->a.shape()),
             to_string(it->b.shape()));
    }
    if (!it->y.has_value()) {
      it.set_shape("axes", *shape);
    }
  }

  static void check(const Checked<Add>& it) {
    for (const Rows* const term : {&it["a"], &it["b"]}) {
      if (!broadcasts_to(term->layout->shape(), it->y.shape())) {
        refuse(it, "{} has the shape {}, which does not broadcast to y's {}", term->name,
               to_string(term->layout->shape()), to_string(it->y.shape()));
      }
    }
  }

  static ShippedFormula formula(const Problem<Add>& p) {
    return {"kiln::Add", {2, 1, {p.dtype("dtype"), p.dtype("b_dtype"), p.dtype("out_dtype")}}};
  }
};

struct Convert : RunsFormula<Convert> {
  using Args = ConvertArgs;
  static constexpr std::string_view name = "convert";
  static constexpr std::string_view summary = "a cast of one tensor to another type";
  static constexpr std::string_view common_problems = "dtype=f32 out_dtype=bf16; dtype=bf16 out_dtype=f32";

  /// A tensor of bool reaches an operation as u8, and a cast to that would leave other values than 0 and 1.
  static constexpr DTypes result_types = floats | DType::i16 | DType::i32 | DType::i64;

  static constexpr std::array arguments = {
      input<&Args::x>("x", with_any_strides({.types = map_types})),
      output<&Args::y>("y", with_any_strides({.types = result_types, .may_be = "x"})),
  };

  static constexpr std::array fields = {dtype_field("dtype", {.of = "x", .types = map_types}),
                                        dtype_field("out_dtype", {.of = "y", .types = result_types})};

  static ShippedFormula formula(const Problem<Convert>& p) {
    return {"kiln::Convert", {1, 1, {p.dtype("dtype"), p.dtype("out_dtype")}}};
  }
};

/// Defines SwiGLU or GeGLU, or the gradients of either, as the members of A tell.
template <class A>
struct GatedUnit : RunsFormula<GatedUnit<A>> {
  static constexpr bool is_forward = requires { &A::y; };
  static constexpr bool is_gelu = requires { &A::approximate; };

  using Args = A;
  static constexpr std::array<std::string_view, 4> names = {"swiglu_backward", "swiglu", "geglu_backward",
                                                            "geglu"};
  static constexpr std::array<std::string_view, 4> summaries = {
      "the gradients of swiglu", "silu(gate) times up", "the gradients of geglu", "gelu(gate) times up"};
  static constexpr std::string_view name = names[2 * int{is_gelu} + int{is_forward}];
  static constexpr std::string_view summary = summaries[2 * int{is_gelu} + int{is_forward}];
  static constexpr std::string_view common_problems = "dtype=bf16";

  static constexpr auto tensors = [] {
    if constexpr (is_forward) {
      return std::array{input<&A::gate>("gate", with_any_strides({})),
                        input<&A::up>("up", with_any_strides({.type_of = "gate"})),
                        output<&A::y>("y", with_any_strides({.type_of = "gate", .may_be = "gate up"}))};
    } else {
      constexpr TensorRules gradient = with_any_strides({.type_of = "dy", .may_be = "dy gate up"});
      return std::array{input<&A::dy>("dy", with_any_strides({})),
                        input<&A::gate>("gate", with_any_strides({.type_of = "dy"})),
                        input<&A::up>("up", with_any_strides({.type_of = "dy"})),
                        output<&A::dgate>("dgate", gradient), output<&A::dup>("dup", gradient)};
    }
  }();

  static constexpr auto arguments = [] {
    if constexpr (is_gelu) {
      return concatenate(tensors, std::array{setting<&A::approximate>("approximate")});
    } else {
      return tensors;
    }
  }();

  static constexpr auto fields = [] {
    constexpr FieldSpec dtype = dtype_field("dtype", {.of = "gate"});
    if constexpr (is_gelu) {
      return std::array{dtype, flag_field("approximate", {.fallback = "false",
                                                          .meaning = "whether GELU has the tanh form"})};
    } else {
      return std::array{dtype};
    }
  }();

  static ShippedFormula formula(const Problem<GatedUnit>& p) {
    const Literal gelu = p.flag_if_declared("approximate")
                             ? Literal("kiln::GatedUnit<kiln::ActivationKind::gelu_tanh>")
                             : Literal("kiln::GatedUnit<kiln::ActivationKind::gelu_erf>");
    FormulaTypes types{is_forward ? 2 : 3, is_forward ? 1 : 2, {}};
    types.dtypes.fill(p.dtype("dtype"));
    return {is_gelu ? gelu : Literal("kiln::GatedUnit<kiln::ActivationKind::silu>"), types};
  }
};

}  // namespace

Operations formula_operations() {
  return operations_of<Add, Convert, GatedUnit<SwigluArgs>, GatedUnit<SwigluBackwardArgs>,
                       GatedUnit<GegluArgs>, GatedUnit<GegluBackwardArgs>>();
}

void add(Runtime& runtime, const AddArgs& args, StreamRef stream) {
  run<Add>(runtime, args, stream);
}

void convert(Runtime& runtime, const ConvertArgs& args, StreamRef stream) {
  run<Convert>(runtime, args, stream);
}

void swiglu(Runtime& runtime, const SwigluArgs& args, StreamRef stream) {
  run<GatedUnit<SwigluArgs>>(runtime, args, stream);
}

void swiglu_backward(Runtime& runtime, const SwigluBackwardArgs& args, StreamRef stream) {
  run<GatedUnit<SwigluBackwardArgs>>(runtime, args, stream);
}

void geglu(Runtime& runtime, const GegluArgs& args, StreamRef stream) {
  run<GatedUnit<GegluArgs>>(runtime, args, stream);
}

void geglu_backward(Runtime& runtime, const GegluBackwardArgs& args, StreamRef stream) {
  run<GatedUnit<GegluBackwardArgs>>(runtime, args, stream);
}

}  // namespace kiln::ops
