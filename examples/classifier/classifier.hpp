// A classifier in f16: layer norm, linear, GELU, linear. Its whole training step stays on the device.
#pragma once

#include <numeric>
#include <vector>

#include <kiln/kiln.hpp>
#include <kiln/ops/dense.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/optim.hpp>

#include "data.hpp"

namespace train {

namespace ops = kiln::ops;

/// A tensor for each of the model's parameters, all in one buffer.
template <class T>
struct Parameters {
  Parameters(kiln::Runtime& runtime, const std::vector<T>& values)
      : buffer(runtime, values),
        tensors(ops::unflatten(
            buffer.view({values.size()}),
            {{features}, {features}, {hidden, features}, {hidden}, {classes, hidden}, {classes}})),
        list(runtime, tensors) {}

  kiln::DeviceBuffer<T> buffer;
  std::vector<kiln::Tensor> tensors;
  ops::TensorList list;
};

enum Parameter : std::uint8_t { gain, shift, weight1, bias1, weight2, bias2 };

inline std::vector<float> first_weights() {
  std::vector<float> all(features, 1);
  for (const auto& part :
       {std::vector<float>(features), noise(3, hidden * features, 0.125F), std::vector<float>(hidden),
        noise(4, classes * hidden, 0.0625F), std::vector<float>(classes)}) {
    all.insert(all.end(), part.begin(), part.end());
  }
  return all;
}

class Classifier {
 public:
  explicit Classifier(kiln::Runtime& runtime, float loss_scale = 65536,
                      const std::vector<float>& weights = first_weights())
      : runtime_(runtime),
        masters_(runtime, weights),
        params_(runtime, std::vector<kiln::Half>(weights.begin(), weights.end())),
        grads_(runtime, std::vector<kiln::Half>(weights.size())),
        m_(runtime, std::vector<float>(weights.size())),
        v_(runtime, std::vector<float>(weights.size())),
        loss_scale_(runtime, std::vector{loss_scale}) {}

  /// From host or device memory. A graph of `step` sees each new batch, as that stays in one place.
  void load_batch(const kiln::Half* x, const std::int64_t* labels, kiln::StreamRef stream) {
    kiln::copy(runtime_, x_.data(), x, x_.size() * sizeof *x, stream);
    kiln::copy(runtime_, labels_.data(), labels, labels_.size() * sizeof *labels, stream);
  }

  void step(kiln::StreamRef stream) {
    find_gradients(stream);
    update(stream);
  }

  /// Of the last step. It waits for that.
  [[nodiscard]] float loss(kiln::StreamRef stream) const {
    const std::vector<float> losses = losses_.to_vector(stream);
    return std::reduce(losses.begin(), losses.end()) / batch;
  }

 private:
  ops::LinearGeluLinearBackwardArgs backward_through_layers(ops::Workspace workspace) {
    return {.dy = logits_.view({batch, classes}),
            .x = normal_.view({batch, features}),
            .weight1 = params_.tensors[weight1],
            .weight2 = params_.tensors[weight2],
            .z = z_.view({batch, hidden}),
            .hidden = active_.view({batch, hidden}),
            .dx = dnormal_.view({batch, features}),
            .dweight1 = grads_.tensors[weight1],
            .dbias1 = grads_.tensors[bias1],
            .dweight2 = grads_.tensors[weight2],
            .dbias2 = grads_.tensors[bias2],
            .workspace = workspace};
  }

  void find_gradients(kiln::StreamRef stream) {
    const std::vector<kiln::Tensor>& p = params_.tensors;
    const std::vector<kiln::Tensor>& g = grads_.tensors;
    const kiln::Tensor x = x_.view({batch, features});
    const kiln::Tensor normal = normal_.view({batch, features});
    const kiln::Tensor dnormal = dnormal_.view({batch, features});
    const kiln::Tensor z = z_.view({batch, hidden});
    const kiln::Tensor active = active_.view({batch, hidden});
    const kiln::Tensor logits = logits_.view({batch, classes});
    const kiln::Tensor mean = mean_.view({batch});
    const kiln::Tensor rstd = rstd_.view({batch});
    const ops::Workspace workspace{workspace_.data(), workspace_.size()};

    ops::layer_norm(runtime_,
                    {.x = x, .weight = p[gain], .bias = p[shift], .y = normal, .mean = mean, .rstd = rstd},
                    stream);
    ops::linear_gelu_linear(runtime_,
                            {.x = normal,
                             .weight1 = p[weight1],
                             .bias1 = p[bias1],
                             .weight2 = p[weight2],
                             .bias2 = p[bias2],
                             .z = z,
                             .hidden = active,
                             .y = logits,
                             .workspace = workspace},
                            stream);

    // The logits become the gradient of the mean loss, scaled up so that it does not vanish in f16.
    ops::cross_entropy(runtime_,
                       {.logits = logits,
                        .labels = labels_.view({batch}),
                        .loss = losses_.view({batch}),
                        .dlogits = logits,
                        .dloss = loss_scale_.view({1}),
                        .scale = 1.0F / batch},
                       stream);

    ops::linear_gelu_linear_backward(runtime_, backward_through_layers(workspace), stream);
    ops::layer_norm_backward(runtime_,
                             {.dy = dnormal,
                              .x = x,
                              .weight = p[gain],
                              .mean = mean,
                              .rstd = rstd,
                              .dx = dnormal,
                              .dweight = g[gain],
                              .dbias = g[shift],
                              .workspace = workspace},
                             stream);
  }

  /// The norm also tells whether a gradient overflowed. Then the step is skipped, and the scale is halved.
  void update(kiln::StreamRef stream) {
    const kiln::Tensor norm = norm_.view({1});
    const kiln::Tensor loss_scale = loss_scale_.view({1});
    const ops::Workspace workspace{workspace_.data(), workspace_.size()};

    ops::list_norm(
        runtime_,
        {.x = grads_.list, .total_norm = norm, .overflow = overflow_.data(), .workspace = workspace}, stream);
    ops::adam(runtime_,
              {.grads = grads_.list,
               .params = params_.list,
               .masters = masters_.list,
               .m = m_.list,
               .v = v_.list,
               .step = ops::Step::counted_in(steps_.view({1})),
               .lr = 1e-3,
               .weight_decay = 0.01,
               .scaling = {.loss_scale = loss_scale, .max_norm = 1, .norm = norm},
               .skip = overflow_.data()},
              stream);
    ops::update_loss_scale(runtime_,
                           {.scale = loss_scale,
                            .good_steps = good_steps_.view({1}),
                            .credit = credit_.view({1}),
                            .clear = true,
                            .overflow = overflow_.data()},
                           stream);
  }

  kiln::Runtime& runtime_;
  Parameters<float> masters_;
  Parameters<kiln::Half> params_;
  Parameters<kiln::Half> grads_;
  Parameters<float> m_;
  Parameters<float> v_;

  kiln::DeviceBuffer<kiln::Half> x_{runtime_, std::size_t{batch * features}};
  kiln::DeviceBuffer<kiln::Half> normal_{runtime_, x_.size()};
  kiln::DeviceBuffer<kiln::Half> dnormal_{runtime_, x_.size()};
  kiln::DeviceBuffer<kiln::Half> z_{runtime_, std::size_t{batch * hidden}};
  kiln::DeviceBuffer<kiln::Half> active_{runtime_, z_.size()};
  kiln::DeviceBuffer<kiln::Half> logits_{runtime_, std::size_t{batch * classes}};
  kiln::DeviceBuffer<std::int64_t> labels_{runtime_, batch};
  kiln::DeviceBuffer<float> mean_{runtime_, batch};
  kiln::DeviceBuffer<float> rstd_{runtime_, batch};
  kiln::DeviceBuffer<float> losses_{runtime_, batch};

  kiln::DeviceBuffer<float> norm_{runtime_, 1};
  kiln::DeviceBuffer<float> loss_scale_;
  kiln::DeviceBuffer<std::int32_t> overflow_{runtime_, std::vector{0}};
  kiln::DeviceBuffer<std::int32_t> steps_{runtime_, std::vector{0}};
  kiln::DeviceBuffer<std::int32_t> good_steps_{runtime_, std::vector{0}};
  kiln::DeviceBuffer<std::int32_t> credit_{runtime_, std::vector{1}};

  /// Optional, but with it a graph has no allocations. The operations take turns with it, and this one needs
  /// the most.
  kiln::DeviceBuffer<std::byte> workspace_{runtime_,
                                           ops::workspace_bytes(runtime_, backward_through_layers({}))};
};

}  // namespace train
