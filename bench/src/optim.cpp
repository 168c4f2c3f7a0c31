#include <numeric>

#include <kiln/ops/list_update.hpp>

#include "bench.hpp"
#include "ops/optim/reference.hpp"

namespace kiln::bench {
namespace {

using Sizes = std::vector<std::int64_t>;

Sizes gpt2_medium() {
  constexpr std::int64_t width = 1024;
  Sizes sizes = {50257 * width, 1024 * width};
  for (int layer = 0; layer < 24; ++layer) {
    for (const std::int64_t columns : {3, 1, 4}) {
      sizes.insert(sizes.end(), {columns * width * width, columns * width});
    }
    sizes.insert(sizes.end(), {4 * width * width, width, width, width, width, width});
  }
  sizes.insert(sizes.end(), {width, width});
  return sizes;
}

/// A prepared list of tensors with random values, end to end in one buffer.
class ModelList {
 public:
  ModelList(Runtime& runtime, DType dtype, const Sizes& sizes, double mean)
      : runtime_(runtime),
        bytes_(runtime, std::reduce(sizes.begin(), sizes.end()) * size_of(dtype)),
        views_(views_of(dtype, sizes)),
        list_(runtime, std::span<const Tensor>(views_)) {
    std::mt19937 random(static_cast<unsigned>(mean));
    const test::Values values = test::normal_values(random, 100'003, mean, 0.1);
    std::vector<unsigned char> start(values.size() * size_of(dtype));
    test::encode(dtype, values, start.data());
    bytes_.write(start);
    repeat(runtime, bytes_.data(), start.size(), bytes_.size());
    runtime.synchronize();
  }

  operator ops::ListRef() const { return list_; }

  /// The last tensor, which is the one that is checked.
  [[nodiscard]] test::Results last() const {
    const Tensor& tensor = views_.back();
    std::vector<unsigned char> bytes(tensor.size() * size_of(tensor.dtype()));
    copy(runtime_, bytes.data(), tensor.data(), bytes.size());
    runtime_.synchronize();
    test::Values values(tensor.size());
    test::decode(tensor.dtype(), bytes.data(), values);
    return test::exactly(values);
  }

  void require(const test::Results& expected) const {
    require_close(test::values_of(last()), expected, views_.back().dtype());
  }

  static void require_close(const test::Values& got, const test::Results& expected, DType dtype) {
    if (const std::string fault = test::first_mismatch(got, expected, dtype, got.size()); !fault.empty()) {
      throw std::runtime_error("an operation on lists is wrong: " + fault);
    }
  }

 private:
  std::vector<Tensor> views_of(DType dtype, const Sizes& sizes) {
    std::vector<Tensor> views;
    unsigned char* next = bytes_.data();
    for (const std::int64_t size : sizes) {
      views.emplace_back(next, dtype, Dims(size));
      next += size * size_of(dtype);
    }
    return views;
  }

  Runtime& runtime_;
  DeviceBuffer<unsigned char> bytes_;
  std::vector<Tensor> views_;
  ops::TensorList list_;
};

struct ListCase {
  std::string_view op;
  DType dtype;  ///< of the gradients and parameters. The latter have masters unless it is f32
  double bytes_per_element;
  bool is_small = false;  ///< 4000 tensors of 4096, with the host's time
};

/// One case's lists, its call, and what that should give.
class Model {
 public:
  Model(Bench& bench, const ListCase& of, const Sizes& sizes)
      : bench_(bench),
        op_(of.op),
        has_masters_(of.dtype != DType::f32),
        g_(bench.runtime(), of.dtype, sizes, 0),
        p_(bench.runtime(), of.dtype, sizes, 1),
        masters_(bench.runtime(), DType::f32, sizes, 1),
        m_(bench.runtime(), DType::f32, sizes, 2),
        v_(bench.runtime(), DType::f32, sizes, 3),
        norms_(bench.runtime(), sizes.size() + 1),
        lion_(bench.runtime(), {"lion",
                                {{"g", ops::Use::read}, {"p"}, {"m"}},
                                {"lr"},
                                "p -= copysignf(lr, 0.9f * m + 0.1f * g); m = 0.99f * m + 0.01f * g;"}) {}

  void call() {
    Runtime& runtime = bench_.runtime();
    const Stream& stream = bench_.stream();
    const test::OptimizerReference r;
    const auto with_model = [&](auto args) {
      args.grads = g_;
      args.params = p_;
      args.masters = has_masters_ ? masters_ : ops::ListRef();
      args.m = m_;
      args.step = step;
      args.lr = r.lr;
      args.weight_decay = r.decay;
      return args;
    };

    if (op_ == "adamw") {
      const ops::AdamArgs args{.v = v_, .beta1 = r.beta1, .beta2 = r.beta2, .eps = r.eps};
      ops::adam(runtime, with_model(args), stream);
    } else if (op_ == "sgd") {
      ops::sgd(runtime, with_model(ops::SgdArgs{.momentum = r.beta1}), stream);
    } else if (op_ == "lamb") {
      const ops::LambArgs args{
          .v = v_, .beta1 = r.beta1, .beta2 = r.beta2, .eps = r.eps, .scaling = {.max_norm = 0}};
      ops::lamb(runtime, with_model(args), stream);
    } else if (op_ == "lion") {
      lion_.run({.lists = {g_, p_, m_}, .scalars = {r.lr}}, stream);
    } else if (op_ == "scale") {
      ops::scale(runtime, {.x = g_, .y = p_, .scale = 0.5}, stream);
    } else {
      ops::list_norm(runtime,
                     {.x = g_,
                      .total_norm = {norms_.data(), {1}},
                      .norms = {norms_.data() + 1, {norms_.size() - 1}},
                      .norm_kind = norm_kind()},
                     stream);
    }
  }

  void check_first_call() {
    const test::Results g = g_.last();
    const test::OptimizerState before{(has_masters_ ? masters_ : p_).last(), m_.last(), v_.last()};
    call();
    bench_.stream().synchronize();

    if (op_.ends_with("_norm")) {
      ModelList::require_close({norms_.to_vector().back()}, {test::norm_of(g, norm_kind())}, DType::f32);
    } else if (op_ == "scale") {
      p_.require(test::times(g, 0.5));
    } else if (op_ == "lion") {  // whose m is positive
      p_.require(test::OptimizerReference().apply(before.p, test::Results(g.size(), 1), 1));
    } else if (op_ == "sgd") {
      p_.require(test::OptimizerReference{.kind = test::Optimizer::sgd, .beta2 = 0, .decoupled = false}
                     .step(g, before, step)
                     .p);
    } else {
      p_.require(test::OptimizerReference{op_ == "lamb" ? test::Optimizer::lamb : test::Optimizer::adam}
                     .step(g, before, step)
                     .p);
    }
  }

 private:
  static constexpr int step = 10;

  [[nodiscard]] ops::NormKind norm_kind() const {
    return op_ == "max_norm" ? ops::NormKind::max : ops::NormKind::l2;
  }

  Bench& bench_;
  std::string_view op_;
  bool has_masters_;
  ModelList g_;
  ModelList p_;
  ModelList masters_;
  ModelList m_;
  ModelList v_;
  DeviceBuffer<float> norms_;
  ops::ListUpdate lion_;
};

void measure_list_case(Bench& bench, const ListCase& of) {
  const std::string name =
      formatted("{} {} {}", of.op, of.is_small ? "4000x4096" : "GPT-2 medium", name_of(of.dtype));
  if (!bench.wants("optim", name)) {
    return;
  }

  const Sizes sizes = of.is_small ? Sizes(4000, 4096) : gpt2_medium();
  Model model(bench, of, sizes);
  model.check_first_call();
  const double us = of.is_small ? bench.host_time([&] { model.call(); }, true)
                                : bench.device_time([&](int) { model.call(); });
  const auto elements = static_cast<double>(std::reduce(sizes.begin(), sizes.end()));
  bench.report(
      "optim", name, us, bench.floor_for(elements * of.bytes_per_element),
      {{"op", of.op}, {"dtype", name_of(of.dtype)}, {"model", of.is_small ? "small" : "gpt2_medium"}});
}

}  // namespace

void bench_optimizers(Bench& bench) {
  for (const ListCase& of : std::initializer_list<ListCase>{{"adamw", DType::f32, 28},
                                                            {"adamw", DType::bf16, 28},
                                                            {"sgd", DType::f32, 20},
                                                            {"sgd", DType::bf16, 20},
                                                            {"lamb", DType::f32, 40},
                                                            {"lion", DType::f32, 20},
                                                            {"scale", DType::f32, 8},
                                                            {"scale", DType::bf16, 4},
                                                            {"l2_norm", DType::f32, 4},
                                                            {"l2_norm", DType::bf16, 2},
                                                            {"max_norm", DType::f32, 4},
                                                            {"max_norm", DType::bf16, 2},
                                                            {"adamw", DType::f32, 28, true}}) {
    measure_list_case(bench, of);
  }

  if (constexpr std::string_view name = "host cost of AdamW, 10,000 tensors against 10";
      bench.wants("calls", name)) {
    const auto cost = [&](const Sizes& sizes) {
      Model model(bench, {"adamw", DType::f32, 28}, sizes);
      model.check_first_call();
      return bench.host_time([&] { model.call(); }, false);
    };
    bench.report("calls", name, cost(Sizes(10'000, 16)), cost(Sizes(10, 16'000)), {{"op", "list_call"}});
  }
}

}  // namespace kiln::bench
