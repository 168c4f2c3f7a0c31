// A whole host of 20 lines, whose time to build is measured.
#include <cstdio>
#include <vector>

#include <kiln/kiln.hpp>

int main() try {
  kiln::Runtime runtime;
  const kiln::DeviceBuffer<float> x(runtime, std::vector(256, 3.0F));
  kiln::DeviceBuffer<float> y(runtime, std::vector(256, 1.0F));

  const auto program = runtime.program(kiln::Source::file("saxpy.cu"), {.defines = {{"UNROLL", "1"}}});
  const auto saxpy = program.kernel<void(float, const float*, float*, int)>("saxpy<float>");
  saxpy.launch({.block = 256}, 2.0F, x.data(), y.data(), 256);
  std::printf("%g\n", y.to_vector().front());
  return 0;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
