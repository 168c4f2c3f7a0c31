// Each operation's kernel may start before the one in front has finished. These run a chain of those on
// matrices, in which each reads or overwrites what the one before it wrote or read.
#include <kiln/ops/channel_norm.hpp>
#include <kiln/ops/dense.hpp>
#include <kiln/ops/index.hpp>
#include <kiln/ops/loss.hpp>
#include <kiln/ops/norm.hpp>
#include <kiln/ops/rope.hpp>
#include <kiln/ops/softmax.hpp>
#include <kiln/ops/transducer.hpp>

#include "support/gpu.hpp"
#include "support/matrix.hpp"

namespace kiln::test {
namespace {

class Chain {
 public:
  Chain(Runtime& runtime, const Stream& stream, std::int64_t rows, std::int64_t cols)
      : runtime_(runtime), stream_(stream), rows_(rows), cols_(cols) {
    draw_input(1);
    labels_.write(Values(rows, 3));
    count_.write({1});
    ones_.write(Values(rows, 1));
    zeros_.write(Values(rows));
    index_.write(values_of(tabulate(rows, [&](std::size_t i) { return static_cast<double>(rows - 1 - i); })));
    offsets_.write({0, 2, static_cast<double>(rows - 1)});  // the last token is in no sequence
    Values hidden(cols);
    hidden[5] = 1;
    mask_.write(hidden);
  }

  void draw_input(unsigned seed) {
    std::mt19937 random(seed);
    source_.write(normal_values(random, rows_ * cols_));
  }

  /// `between` runs after each operation.
  void queue(const std::function<void()>& between = [] {}) {
    const auto step = [&]<class Args>(void (*operation)(Runtime&, const Args&, StreamRef),
                                      const std::type_identity_t<Args>& args) {
      operation(runtime_, args, stream_);
      between();
    };
    const Tensor a = a_.tensor();
    const Tensor b = b_.tensor();
    const Dims heads(rows_, 1, 1, cols_);
    const ConstTensor angles(source_.tensor().data(), DType::f32, {rows_, 32});

    step(ops::softmax, {.x = source_.tensor(), .y = a, .mask = mask_.vector()});
    step(ops::layer_norm,
         {.x = a, .weight = a_.vector(), .y = b, .mean = mean_.vector(), .rstd = rstd_.vector()});
    step(ops::layer_norm_backward, {.dy = b,
                                    .x = a,
                                    .mean = mean_.vector(),
                                    .rstd = rstd_.vector(),
                                    .dx = b,
                                    .dweight = weight_.vector()});
    step(ops::rms_norm, {.x = b,
                         .weight = weight_.vector(),
                         .y = a,
                         .rstd = rstd_.vector(),
                         .residual = source_.tensor(),
                         .sum = b});
    step(ops::rms_norm_backward, {.dy = source_.tensor(),
                                  .x = b,
                                  .rstd = rstd_.vector(),
                                  .dx = a,
                                  .dweight = weight_.vector(),
                                  .workspace = {workspace_.data(), workspace_.size()}});
    step(ops::rope, {.x = a_.tensor(heads), .y = b_.tensor(heads), .angles = angles});
    step(ops::softmax_backward, {.dy = a, .y = b, .dx = a, .scale = 1e-3F, .causal = true});
    step(ops::rope_backward, {.dy = a_.tensor({rows_, 1, cols_}),
                              .dx = b_.tensor({rows_, 1, cols_}),
                              .angles = angles,
                              .offsets = offsets_.vector(),
                              .status = status_.data()});

    const Tensor c = c_.tensor();
    const Tensor mean(mean_.vector().data(), DType::f32, {rows_, 1});
    const Tensor rstd(rstd_.vector().data(), DType::f32, {rows_, 1});
    step(ops::group_norm, {.x = b, .y = a, .mean = mean, .rstd = rstd, .groups = 1, .silu = true});
    step(ops::group_norm_backward,
         {.dy = a, .x = b, .mean = mean, .rstd = rstd, .dx = a, .dbias = weight_.vector(), .groups = 1});

    // As the pixels of one channel, aligned rows take one pass.
    const Dims side(rows_, 1, cols_);
    step(ops::group_norm,
         {.x = a_.tensor(side), .y = c_.tensor(side), .mean = mean, .rstd = rstd, .groups = 1});
    step(ops::group_norm_backward, {.dy = b_.tensor(side),
                                    .x = c_.tensor(side),
                                    .mean = mean,
                                    .rstd = rstd,
                                    .dx = a_.tensor(side),
                                    .groups = 1});

    step(ops::batch_norm, {.x = b,
                           .bias = weight_.vector(),
                           .y = c,
                           .mean = column_mean_.vector(),
                           .rstd = column_rstd_.vector(),
                           .residual = a,
                           .relu = true});
    step(ops::batch_norm_backward, {.dy = c,
                                    .x = b,
                                    .mean = column_mean_.vector(),
                                    .rstd = column_rstd_.vector(),
                                    .dx = a,
                                    .dweight = weight_.vector()});
    step(ops::index_multiply, {.a = a, .b = c, .index = index_.vector(), .y = b});
    step(ops::index_multiply_backward,
         {.dy = source_.tensor(), .a = c, .b = b, .index = index_.vector(), .da = a, .db = b});
    step(ops::linear_backward,
         {.dy = b, .y = c, .dbias = weight_.vector(), .activation = ops::Activation::relu});

    const ops::TransducerBatch batch{ones_.vector(), zeros_.vector()};
    step(ops::transducer_joint, {a_.tensor(side), b_.tensor(side), batch, c_.tensor(heads)});
    step(ops::transducer_loss, {.logits = c_.tensor(heads),
                                .labels = {nullptr, DType::i32, {rows_, 0}},
                                .batch = batch,
                                .loss = mean_.vector(),
                                .dlogits = c_.tensor(heads),
                                .blank = 0});
    step(ops::transducer_joint_backward, {c_.tensor(heads), batch, a_.tensor(side), b_.tensor(side)});

    step(ops::cross_entropy,
         {.logits = b, .labels = labels_.vector(), .loss = mean_.vector(), .logsumexp = rstd_.vector()});
    step(ops::cross_entropy_backward, {.logits = b,
                                       .labels = labels_.vector(),
                                       .logsumexp = rstd_.vector(),
                                       .dlogits = a,
                                       .dloss = mean_.vector()});
    step(ops::linear, {.x = b_.vector(), .weight = a, .bias = mean_.vector(), .y = rstd_.vector()});
    step(ops::cross_entropy, {.logits = a,
                              .labels = labels_.vector(),
                              .loss = mean_.vector(),
                              .dlogits = b,
                              .dloss = rstd_.vector()});
    step(ops::focal_loss, {.logits = b,
                           .labels = labels_.vector(),
                           .count = count_.vector(),
                           .loss = loss_.vector(),
                           .dlogits = a});
  }

  /// What the chain left, all of which it overwrites with other values on its way.
  [[nodiscard]] std::vector<Values> results() const {
    return {a_.read(stream_), weight_.read(stream_), loss_.read(stream_)};
  }

  [[nodiscard]] std::int32_t status() const { return status_.to_vector(stream_).front(); }

 private:
  Runtime& runtime_;
  const Stream& stream_;
  std::int64_t rows_;
  std::int64_t cols_;
  Matrix source_{runtime_, DType::f32, rows_, cols_};
  Matrix a_{runtime_, DType::f32, rows_, cols_};
  Matrix b_{runtime_, DType::f32, rows_, cols_};
  Matrix c_{runtime_, DType::f32, rows_, cols_};
  Matrix column_mean_{runtime_, DType::f32, 1, cols_};
  Matrix column_rstd_{runtime_, DType::f32, 1, cols_};
  Matrix index_{runtime_, DType::i64, 1, rows_};  // with no repeats, so that the atomics have no order
  Matrix ones_{runtime_, DType::i32, 1, rows_};
  Matrix zeros_{runtime_, DType::i32, 1, rows_};
  Matrix weight_{runtime_, DType::f32, 1, cols_};
  Matrix mean_{runtime_, DType::f32, 1, rows_};
  Matrix rstd_{runtime_, DType::f32, 1, rows_};
  Matrix labels_{runtime_, DType::i64, 1, rows_};
  Matrix count_{runtime_, DType::f32, 1, 1};
  Matrix loss_{runtime_, DType::f32, 1, 1};
  Matrix mask_{runtime_, DType::u8, 1, cols_};
  Matrix offsets_{runtime_, DType::i32, 1, 3};
  DeviceBuffer<std::int32_t> status_{runtime_, std::vector{0}};
  DeviceBuffer<std::byte> workspace_{runtime_, static_cast<std::size_t>((rows_ + 1) * cols_) * sizeof(float)};
};

// NOLINTNEXTLINE(misc-multiple-inheritance): GoogleTest's way
class ChainTest : public GpuTest, public testing::WithParamInterface<std::pair<int, int>> {};

TEST_P(ChainTest, GivesTheSameBitsFromAGraphBackToBackAndOneAtATime) {
  const auto [rows, cols] = GetParam();
  const Stream stream(runtime);

  // First, so that every kernel is compiled and loaded, and the scratch pool made, during the capture.
  Chain captured(runtime, stream, rows, cols);
  const Graph graph(runtime, stream, [&] { captured.queue(); });

  captured.draw_input(2);
  Chain eager(runtime, stream, rows, cols);
  eager.draw_input(2);
  eager.queue([&] { stream.synchronize(); });
  const std::vector<Values> expected = eager.results();

  for (int run = 0; run < 5; ++run) {
    graph.launch(stream);
    eager.queue();
    ASSERT_TRUE(captured.results() == expected);
    ASSERT_TRUE(eager.results() == expected);
  }
  EXPECT_EQ(captured.status(), ops::status_bad_offset);
}

INSTANTIATE_TEST_SUITE_P(Shapes, ChainTest,
                         testing::Values(std::pair(7, 4099), std::pair(1500, 768), std::pair(260, 20000)));

}  // namespace
}  // namespace kiln::test
