#include "ops/dense/matmul_plans.hpp"
#include "ops/dense/reference.hpp"
#include "workload.hpp"

namespace kiln::bench {
namespace {

using ops::Activation;

struct LayerCase {
  std::int64_t rows;
  std::int64_t outputs;
  std::int64_t inputs;
  DType dtype;
  Activation activation = Activation::none;
  bool has_bias = true;

  [[nodiscard]] std::string_view activation_name() const {
    constexpr std::array<std::string_view, 5> names = {"", "relu", "gelu_tanh", "gelu_erf", "sigmoid"};
    return names.at(static_cast<std::size_t>(activation));
  }
};

/// A layer's x and its weight repeat a few rows, and small weights rotate through copies.
class TimedLayer {
 public:
  TimedLayer(Bench& bench, const LayerCase& of)
      : bench_(bench),
        of_(of),
        copies_(Workload::copies_for(of.outputs * of.inputs * size_of(of.dtype))),
        x_(operand({of.rows, of.inputs}, std::min(of.rows, period) * of.inputs, 1, 1)),
        weight_(operand({of.outputs, of.inputs}, period * of.inputs, 1 / std::sqrt(of.inputs), copies_)),
        bias_(operand({of.outputs}, period, of.has_bias ? 1 : 0, 1)),
        y_(bench.runtime(), of.dtype, {of.rows, of.outputs}, {NAN}, 1),
        bare_y_(bench.runtime(), of.dtype, {of.rows, of.outputs}, {NAN}, 1),
        call_(bench.runtime(), bench.stream(), "linear"),
        bare_(bare_plan()),
        workspace_(bench.runtime(), ops::MatmulPlans::max_scratch_bytes(call_.gpu())) {}

  void call(int i) {
    ops::linear(bench_.runtime(),
                {.x = x_.at(i),
                 .weight = weight_.at(i),
                 .bias = bias(i),
                 .y = y_.at(i),
                 .activation = of_.activation,
                 .workspace = {workspace_.data(), workspace_.size()}},
                bench_.stream());
  }

  /// Calls cuBLASLt with descriptors and a workspace that were made before. It leaves out an activation that
  /// cuBLASLt lacks.
  void call_bare(int i) { bare_.run(call_.stream(), operands(i), workspace_.data()); }

  /// Checks the first and the last row.
  void check() const {
    const test::Grid x{test::exactly(x_.values()), std::min(of_.rows, period), of_.inputs};
    const Results product =
        test::product_of_rows(x, {test::exactly(weight_.values()), period, of_.inputs}).values;
    const Results z = test::tabulate(product.size(),
                                     [&](std::size_t i) { return product[i] + bias_.values()[i % period]; });
    const Results y = test::activated(of_.activation, test::stored_as(of_.dtype, z), of_.dtype);
    for (const std::int64_t row : {std::int64_t{0}, of_.rows - 1}) {
      y_.require(
          test::tabulate(of_.outputs, [&](std::size_t i) { return y[row % period * period + i % period]; }),
          row * of_.outputs);
    }
  }

  [[nodiscard]] double bytes() const {
    return static_cast<double>(x_.bytes() + weight_.bytes() + bias_.bytes() + y_.bytes());
  }
  [[nodiscard]] int copies() const { return copies_; }

 private:
  static constexpr std::int64_t period = 31;

  Operand operand(const Dims& shape, std::int64_t drawn, double spread, int copies) {
    return {bench_.runtime(), of_.dtype, shape, test::normal_values(random_, drawn, 0, spread), copies};
  }

  Tensor bias(int i) { return of_.has_bias ? bias_.at(i) : Tensor(); }

  cuda::MatmulOperands operands(int i) {
    return {x_.at(i).data(), weight_.at(i).data(), bare_y_.at(i).data(), bare_y_.at(i).data(), 1, 0,
            bias(i).data()};
  }

  /// Returns cuBLASLt's own first choice, even if kiln leaves that out for a fault.
  ops::MatmulPlan bare_plan() {
    namespace lt = cuda::lt;
    const auto matrix = [&](std::int64_t stride, bool is_transposed) {
      return cuda::MatrixDescriptor{stride, 0, 256, of_.dtype, is_transposed};
    };
    const std::uint32_t epilogue = (of_.has_bias ? lt::with_bias : lt::no_epilogue) |
                                   (of_.activation == Activation::relu ? lt::with_relu : 0U) |
                                   (of_.activation == Activation::gelu_tanh ? lt::with_gelu : 0U);
    const cuda::MatmulDescriptor descriptor{1,
                                            of_.rows,
                                            of_.outputs,
                                            of_.inputs,
                                            matrix(of_.inputs, false),
                                            matrix(of_.inputs, true),
                                            matrix(of_.outputs, false),
                                            lt::Compute::f32,
                                            epilogue,
                                            0,
                                            256,
                                            256};

    cuda::CublasLt& library = call_.state<ops::MatmulPlans>().library();
    const ops::Gpu gpu = call_.gpu();
    const auto prepared =
        library.prepare(call_.context_id(), {gpu.major, gpu.minor}, descriptor, operands(0));

    // A plan may need 256 bytes of the scratch memory to align its workspace.
    const std::size_t limit = ops::MatmulPlans::max_scratch_bytes(call_.gpu()) - 256;
    return {library, prepared, library.heuristics(prepared, 1, limit, cuda::AlgorithmSearch::all).at(0)};
  }

  Bench& bench_;
  LayerCase of_;
  int copies_;
  std::mt19937 random_{1};
  Operand x_;
  Operand weight_;
  Operand bias_;
  Operand y_;
  Operand bare_y_;
  ops::Call call_;
  ops::MatmulPlan bare_;
  DeviceBuffer<std::byte> workspace_;
};

/// The floor of a few rows is their bytes, and that of many is cuBLASLt, which for an activation that it
/// lacks does only the matmul.
void measure_layer(Bench& bench, const LayerCase& of) {
  const std::string name = Case{"dense",
                                "linear",
                                of.has_bias ? of.activation_name() : "without bias",
                                Passes::forward,
                                {of.rows, of.outputs, of.inputs},
                                of.dtype}
                               .name();
  if (!bench.wants("dense", name)) {
    return;
  }

  TimedLayer layer(bench, of);
  const std::vector<double> times =
      bench.device_times({[&](int i) { layer.call(i); }, [&](int i) { layer.call_bare(i); }}, 3);
  const double us = times[0];
  const double bare_us = times[1];
  layer.check();

  bench.report("dense", name, us, of.rows <= 16 ? bench.floor_for(layer.bytes()) : bare_us,
               {{"op", "linear"},
                {"variant", of.activation_name()},
                {"shape", {of.rows, of.outputs, of.inputs}},
                {"dtype", name_of(of.dtype)},
                {"bias", of.has_bias},
                {"copies", layer.copies()}},
               of.activation == Activation::gelu_erf ? Json::object() : Json{{"cuBLASLt", bare_us}});
}

}  // namespace

void bench_dense_layers(Bench& bench) {
  for (const std::int64_t rows : {1, 2, 4, 8, 16}) {
    for (const auto& [outputs, inputs] :
         {std::pair(4096, 4096), {14336, 4096}, {4096, 14336}, {768, 768}, {50257, 768}, {4099, 4099}}) {
      measure_layer(bench, {rows, outputs, inputs, DType::f16});
    }
    measure_layer(bench, {rows, 4096, 4096, DType::f32});
  }
  for (const LayerCase& of : {LayerCase{1, 4096, 4096, DType::f16, Activation::none, false},
                              {1, 14336, 4096, DType::f16, Activation::none, false},
                              {1, 4096, 4096, DType::bf16},
                              {2, 14336, 4096, DType::bf16},
                              {3, 768, 768, DType::bf16},
                              {3, 768, 768, DType::f32},
                              {4, 4096, 14336, DType::f32},
                              {6, 4096, 14336, DType::f32},
                              {8, 4096, 8192, DType::f32},
                              {8, 50257, 768, DType::f32},
                              {16, 14336, 4096, DType::f32},
                              {16, 4096, 14336, DType::f32},
                              {8192, 16384, 4096, DType::bf16, Activation::none, false}}) {
    measure_layer(bench, of);
  }
  for (const Activation activation :
       {Activation::none, Activation::relu, Activation::gelu_tanh, Activation::gelu_erf}) {
    measure_layer(bench, {8192, 16384, 4096, DType::bf16, activation});
    measure_layer(bench, {16384, 3072, 768, DType::f16, activation});
  }

  if (constexpr std::string_view name = "host cost of a linear call"; bench.wants("calls", name)) {
    TimedLayer layer(bench, {64, 64, 64, DType::f16});
    compare_host_times(
        bench, "calls", name, {{"op", "linear_call"}}, [&] { layer.call(0); }, [&] { layer.call_bare(0); });
    layer.check();
  }
}

}  // namespace kiln::bench
