// An operation of your own: y = gate * sigmoid(beta * gate) * up.
#pragma once

#include <kiln/ops/define.hpp>

namespace example {

namespace ops = kiln::ops;

struct GatedSwishArgs {
  kiln::ConstTensor gate = {};
  kiln::ConstTensor up = {};
  kiln::Tensor y = {};
  float beta = 1;
};

struct GatedSwish {
  using Args = GatedSwishArgs;
  static constexpr std::string_view name = "gated_swish";
  static constexpr std::string_view summary = "a gated linear unit";

  static constexpr std::array arguments = {
      ops::input<&Args::gate>("gate", {.shape = "rows..., cols"}),
      ops::input<&Args::up>("up", {.type_of = "gate"}),
      ops::output<&Args::y>("y", {.type_of = "gate", .may_be = "gate up"}),
      ops::setting<&Args::beta>("beta", ops::range::finite),
  };
  static constexpr std::array fields = {ops::dtype_field("dtype", {.of = "gate"}), ops::count_field("cols")};

  static constexpr ops::KernelFile file{.path = "gated_swish.cu", .text = R"(
    #include <cuda_bf16.h>
    #include <cuda_fp16.h>

    template <class T, long long Cols>
    __global__ void gated_swish(const T* gate, long long gate_stride, const T* up, long long up_stride,
                           T* y, long long y_stride, float beta) {
      for (long long col = threadIdx.x; col < Cols; col += blockDim.x) {
        const float g = gate[blockIdx.x * gate_stride + col];
        const float u = up[blockIdx.x * up_stride + col];
        y[blockIdx.x * y_stride + col] = g / (1 + expf(-beta * g)) * u;
      }
    })"};

  static ops::Plan plan(const ops::Problem<GatedSwish>& p, const ops::Batch& batch, const ops::Gpu& /*gpu*/) {
    return {{file, "gated_swish", p.dtype("dtype"), p.count("cols")}, {.grid = batch.rows, .block = 256}};
  }

  static void run(const ops::Call& call, const ops::Checked<GatedSwish>& a) {
    if (a->y.size() > 0) {
      call.launch(call.plan(a.problem, {a["y"].rows}), a["gate"].data, a["gate"].stride, a["up"].data,
                  a["up"].stride, a->y.data(), a["y"].stride, a->beta);
    }
  }
};

}  // namespace example
