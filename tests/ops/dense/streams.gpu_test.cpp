// Products whose sums are so long that cuBLASLt splits them, and so uses its workspace.
#include <thread>

#include <kiln/ops/dense.hpp>

#include "support/gpu.hpp"
#include "support/matrix.hpp"

namespace kiln::test {
namespace {

class LongProduct {
 public:
  LongProduct(Runtime& runtime, unsigned seed) : runtime_(runtime) {
    std::mt19937 random(seed);
    a_.write(normal_values(random, 32 * k));
    b_.write(normal_values(random, 32 * k));
  }

  void queue(StreamRef stream) {
    ops::matmul(runtime_, {.a = a_.tensor(), .b = b_.tensor(), .c = c_.tensor(), .transpose_b = true},
                stream);
  }

  /// It leaves zeros.
  Values take(StreamRef stream) {
    const Values result = c_.read(stream);
    c_.write(Values(result.size()));
    return result;
  }

 private:
  static constexpr std::int64_t k = 32768;

  Runtime& runtime_;
  Matrix a_{runtime_, DType::f16, 32, k};
  Matrix b_{runtime_, DType::f16, 32, k};
  Matrix c_{runtime_, DType::f16, 32, 32};
};

class ProductStreamTest : public GpuTest {};

TEST_F(ProductStreamTest, EightStreamsGiveWhatOneDoes) {
  std::vector<std::jthread> threads;
  for (unsigned seed = 0; seed < 8; ++seed) {
    auto product = std::make_shared<LongProduct>(runtime, seed);
    product->queue({});
    threads.emplace_back([this, product, alone = product->take({})] {
      const Stream stream(runtime);
      for (int i = 0; i < 2000; ++i) {
        product->queue(stream);
        ASSERT_TRUE(i % 100 != 0 || product->take(stream) == alone);
      }
      stream.synchronize();
    });
  }
}

TEST_F(ProductStreamTest, AGraphOutlivesItsThreadAndItsSibling) {
  const Stream stream(runtime);
  LongProduct product(runtime, 1);
  std::unique_ptr<Graph> graph;
  std::jthread([&] {
    graph = std::make_unique<Graph>(runtime, stream,
                                    [&] { product.queue(stream); });  // which also opens cuBLASLt
    const Graph sibling(runtime, stream, [&] { product.queue(stream); });
    sibling.launch(stream);
    stream.synchronize();
  }).join();

  product.queue(stream);
  const Values eager = product.take(stream);
  for (int replay = 0; replay < 3; ++replay) {
    graph->launch(stream);
    EXPECT_EQ(product.take(stream), eager);
  }
}

TEST_F(ProductStreamTest, ARefusalWithinACaptureLeavesTheStreamUsable) {
  const Stream stream(runtime);
  EXPECT_TRUE(fails([&] { Graph(runtime, stream, [&] { ops::matmul(runtime, {}, stream); }); },
                    ErrorCode::invalid_argument, {"a is required"}));
  EXPECT_NO_THROW(stream.synchronize());
}

}  // namespace
}  // namespace kiln::test
