// Uses something of every public header, so that a shared library must export it all.
#include <cstdio>
#include <string>
#include <vector>

#include <kiln/kiln.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/softmax.hpp>

#if defined(CUDA_VERSION) || defined(FMT_VERSION)
#error "kiln's public headers must include neither CUDA's nor a dependency's"
#endif

// Defined by kiln_embed_folder. The example service tests the header that comes with it.
namespace my::app {
std::span<const kiln::EmbeddedFile> kernels();
}

int main() try {
  kiln::Runtime runtime;
  kiln::Manifest manifest;
  manifest.merge(kiln::Manifest::embedded(my::app::kernels(), "manifest.json"));
  kiln::preload(runtime, manifest).wait();
  std::printf("preloaded with %d compiles\n", static_cast<int>(runtime.counters().compiles));

  const kiln::Program program =
      runtime.program(kiln::Source::text("__global__ void one(float* x) { *x = 1; }"));
  const kiln::WarmReport report = kiln::warm(program, {"one"}, {.arch = "9.0"});
  std::printf("kiln %s warmed %zu\n", std::string(kiln::version()).c_str(),
              report.count(kiln::WarmOutcome::compiled));

  const kiln::Stream stream(runtime);
  kiln::Event done(runtime);
  kiln::DeviceBuffer<float> x(runtime, 8);
  kiln::DeviceBuffer<kiln::Half> y(runtime, std::vector(8, kiln::Half(1.0F)));
  kiln::zero(runtime, x.data(), x.size() * sizeof(float), stream);
  program.kernel<void(float*)>("one").launch({.stream = stream}, x.data());
  kiln::ops::rms_norm(runtime, {.x = x.view({8}), .y = y.view({8})}, stream);
  kiln::ops::layer_norm(runtime, {.x = x.view({8}), .y = y.view({8})}, stream);
  kiln::ops::softmax(runtime, {.x = x.view({8}), .y = x.view({8})}, stream);
  kiln::ops::rope(runtime, {.x = y.view({1, 1, 1, 8}), .y = y.view({1, 1, 1, 8}), .angles = x.view({1, 8})},
                  stream);
  const kiln::ConstTensor no_labels(nullptr, kiln::DType::i64, {0});
  kiln::ops::cross_entropy(runtime, {.logits = y.view({0, 8}), .labels = no_labels, .loss = x.view({0})},
                           stream);
  done.record(stream);
  done.synchronize();
  std::puts("launched");
  return 0;
} catch (const kiln::Error& error) {
  std::printf("caught: %s\n", error.what());
  return 1;
} catch (...) {
  return 2;
}
