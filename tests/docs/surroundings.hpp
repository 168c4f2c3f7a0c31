// The names that the docs' C++ blocks use without declaring them. check_blocks compiles a block of
// docs/operations/channel-norm.md within `pages::operations_channel_norm`, so a page's own names hide the
// shared ones. Nothing is linked.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

#include <kiln/kiln.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/tensor_list.hpp>
#include <kiln/ops/transducer.hpp>

namespace pages {

using namespace std::chrono_literals;

extern kiln::Runtime runtime;
extern kiln::Program program;
extern kiln::StreamRef stream;
extern int n, rows, cols;
extern kiln::Tensor x, w, b, y, z, mean, rstd, loss, saved;
extern kiln::Tensor dx, dw, db, dy, dz, dloss;

namespace readme {
extern float *x, *y, *w, *out;
}

namespace tutorial {
extern kiln::DeviceBuffer<float> x, bias;
}

namespace embedding {
extern std::vector<float> host_vector;
void train_step(kiln::StreamRef stream);
}  // namespace embedding

namespace kernels {
using T = float;
enum class Axis { x, y };
extern kiln::DType dtype;
extern kiln::Kernel<void(const float*, float*)> kernel;
extern kiln::LaunchConfig config;
extern float *x, *y;
extern int tiles_x, tiles_y;
extern std::vector<float> taps;
}  // namespace kernels

namespace sources {
extern kiln::Source source;
extern std::string users_callback;
}  // namespace sources

namespace tuning {
extern int *in, *out;
}

namespace deployment {
void start_serving();
}

namespace operations {
extern float* pointer;
extern void* void_pointer;
extern int batch, length, row_stride;
extern kiln::DeviceBuffer<float> buffer;
extern kiln::ops::LayerNormBackwardArgs args;
}  // namespace operations

namespace operations_attention {
extern kiln::Tensor q, k, v, o, d_o, dq, dk, dv, lengths, table;
}

namespace operations_channel_norm {
using kiln::ops::Channels;
extern kiln::Tensor rm, rv;
}  // namespace operations_channel_norm

namespace operations_copy {
extern float *pixels, *planes;
extern int batch, height, width;
}  // namespace operations_copy

namespace operations_dense {
extern kiln::Tensor gate, scales;
}

namespace operations_tokens {
extern kiln::Tensor ids;
extern std::uint64_t seed, step;
}  // namespace operations_tokens

namespace operations_index {
extern kiln::Tensor a, da, index;
}

namespace operations_lists {
extern std::vector<kiln::Tensor> gradient_tensors;
extern kiln::Tensor norm;
extern std::int32_t* flag;
}  // namespace operations_lists

namespace operations_loss {
extern kiln::Tensor k, positives;
}

namespace operations_norm {
extern kiln::Tensor r;
}

namespace operations_optim {
extern kiln::ops::TensorList g, p, m, v;
extern std::int64_t t;
extern std::int32_t* flag;
}  // namespace operations_optim

namespace operations_halo {
extern std::size_t row_bytes;
extern std::vector<kiln::PeerPool::Handle> handles;
}  // namespace operations_halo

namespace operations_storage {
extern kiln::Tensor first, second;
}

namespace operations_rope {
extern kiln::Tensor q, k, v, ids, keys, values, dq, cos, sin;
}

namespace operations_softmax {
extern kiln::Tensor scores, p, dp;
}

namespace operations_transducer {
extern kiln::Tensor t, u, f, g, h, df, dg, dh, mask;
extern kiln::ops::TransducerBatch batch;
extern int samples;
}  // namespace operations_transducer

}  // namespace pages
