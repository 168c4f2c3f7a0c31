#include "support/gpu.hpp"

#include "platform/environment.hpp"
#include "runtime/access.hpp"

namespace kiln::test {

void GpuTest::SetUp() {
  try {
    RecordProperty("gpu", runtime.devices().front().name);
  } catch (const Error& error) {
    if (platform::variable("KILN_REQUIRE_GPU") == "1") {
      FAIL() << error.what();
    }
    GTEST_SKIP() << "needs a GPU: " << error.what();
  }
}

Graph::Graph(Runtime& runtime, const Stream& stream, const std::function<void()>& queue)
    : runtime_(runtime), stream_(stream) {
  const detail::ContextScope scope(detail::Access::state(runtime)->gpus(), stream);
  const auto begin = driver_function<PFN_cuStreamBeginCapture_v10010>("cuStreamBeginCapture_v2");
  const auto end = driver_function<PFN_cuStreamEndCapture_v10000>("cuStreamEndCapture");
  const auto instantiate =
      driver_function<PFN_cuGraphInstantiateWithFlags_v11040>("cuGraphInstantiateWithFlags");

  scope.driver().check(begin(scope.stream(), CU_STREAM_CAPTURE_MODE_GLOBAL), "begin a capture");
  queue();
  scope.driver().check(end(scope.stream(), &graph_), "end a capture");
  scope.driver().check(instantiate(&executable_, graph_, 0), "instantiate a graph");
}

Graph::~Graph() {
  driver_function<PFN_cuGraphExecDestroy_v10000>("cuGraphExecDestroy")(executable_);
  driver_function<PFN_cuGraphDestroy_v10000>("cuGraphDestroy")(graph_);
}

void Graph::replay() const {
  const detail::ContextScope scope(detail::Access::state(runtime_)->gpus(), stream_);
  scope.driver().check(
      driver_function<PFN_cuGraphLaunch_v10000>("cuGraphLaunch")(executable_, scope.stream()),
      "launch a graph");
}

}  // namespace kiln::test
