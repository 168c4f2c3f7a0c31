// The host's time per launch, beside cuLaunchKernelEx on the very same binary.
#include <array>
#include <stdexcept>

#include <kiln/ops/norm.hpp>

#include "bare.hpp"
#include "bench.hpp"
#include "define/operation_state.hpp"
#include "norm/params.hpp"
#include "ops/common/row_plan.hpp"

namespace kiln::bench {
namespace {

void bench_held_kernel(Bench& bench, const cuda::Driver& driver, std::string_view name) {
  const Program program = bench.runtime().program(Source::embedded(bench_files(), "saxpy.cu"));
  const auto saxpy = program.kernel<void(float, const float*, float*, int)>("saxpy");
  CUfunction function = bare_load(driver, warm(program, {}).results.at(0).binary->image, "saxpy");

  const DeviceBuffer<float> ones(bench.runtime(), std::vector{1.0F});
  DeviceBuffer<float> balance(bench.runtime(), std::vector{0.0F});
  const float* x = ones.data();
  float* y = balance.data();
  float minus_one = -1;
  int n = 1;
  std::array<void*, 4> arguments = {&minus_one, static_cast<void*>(&x), static_cast<void*>(&y), &n};
  CUstream stream = bench.stream().handle();

  compare_host_times(
      bench, "runtime", name, {{"op", "launch"}},
      [&] { saxpy.launch({.block = 32, .stream = stream}, 1.0F, x, y, n); },
      [&] { bare_launch(driver, function, 32, stream, arguments.data()); });
  if (balance.to_vector().front() != 0) {
    throw std::runtime_error("the two sides did not run equally often");
  }
}

void bench_norm_call(Bench& bench, const cuda::Driver& driver, std::string_view name) {
  constexpr int cols = 1024;
  Runtime& runtime = bench.runtime();
  const DeviceBuffer<float> input(runtime, std::vector(cols, 2.0F));
  DeviceBuffer<float> output(runtime, cols);
  const float* const x = input.data();
  float* const y = output.data();
  CUstream stream = bench.stream().handle();

  // The views are made in each call, as a host would. A constant row gives the bias.
  const auto make_args = [&] {
    return ops::LayerNormArgs{
        .x = {x, {1, cols}}, .weight = {x, {cols}}, .bias = {x, {cols}}, .y = {y, {1, cols}}};
  };
  ops::layer_norm(runtime, make_args(), stream);
  if (output.to_vector(stream) != input.to_vector()) {
    throw std::runtime_error("layer_norm gave a wrong result");
  }

  // The bare launch is of the very kernel that the call has loaded.
  const std::vector<ops::KernelName> loaded = detail::OperationState::of(runtime).kernel_names();
  const ops::KernelName kernel = *std::ranges::find_if(loaded, [](const ops::KernelName& it) {
    return it.text().starts_with(
        "kiln::norm_forward<kiln::Norm::layer, kiln::f32, kiln::f32, kiln::f32, kiln::f32, false, true, "
        "true, 1024,");
  });
  const Program program = runtime.program(kernel.file().source(), kernel.file().options());
  const WarmResult built = warm(program, {kernel.text()}).results.at(0);
  CUfunction function = bare_load(driver, built.binary->image, built.kernels.at(0).symbol.c_str());
  const auto threads = static_cast<unsigned>(ops::plan_fixed_width({{}, cols, 4}, 1, {}).block_threads());
  NormForwardParams params{x, nullptr, x, x, y, nullptr, nullptr, nullptr, 1, 0, 0, 0, 0, 0, 1e-5F};
  void* argument = &params;
  CUlaunchAttribute early_start{};
  early_start.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
  early_start.value.programmaticStreamSerializationAllowed =
      runtime.devices().front().capability_major >= 9 ? 1 : 0;

  compare_host_times(
      bench, "calls", name, {{"op", "norm_call"}, {"cols", cols}},
      [&] { ops::layer_norm(runtime, make_args(), stream); },
      [&] { bare_launch(driver, function, threads, stream, &argument, &early_start); });
}

}  // namespace

void bench_launches(Bench& bench) {
  const cuda::Driver driver;
  enter_primary_context(driver);

  if (constexpr std::string_view name = "launch of a held kernel"; bench.wants("runtime", name)) {
    bench_held_kernel(bench, driver, name);
  }
  if (constexpr std::string_view name = "host cost of a norm call"; bench.wants("calls", name)) {
    bench_norm_call(bench, driver, name);
  }
}

}  // namespace kiln::bench
