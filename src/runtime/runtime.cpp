#include <tuple>
#include <utility>

#include <kiln/runtime.hpp>

#include "runtime/access.hpp"
#include "runtime/program_state.hpp"

namespace kiln {

Runtime::Runtime() : Runtime(RuntimeOptions{}) {}

Runtime::Runtime(const RuntimeOptions& options) : parts_(std::make_unique<Parts>()) {
  parts_->state = std::make_shared<detail::RuntimeState>(options);
}

Runtime::~Runtime() {
  if (!detail::CompileGate::is_whole_process()) {
    std::ignore = parts_.release();  // a thread that is gone may have been changing them
    return;
  }

  detail::Builder& builder = parts_->state->binaries().builder();
  builder.background_gate().close();
  builder.gate().drain();
}

Program Runtime::program(Source source, ProgramOptions options) {
  return detail::Access::wrap(
      std::make_shared<detail::ProgramState>(parts_->state, std::move(source), std::move(options)));
}

std::vector<DeviceInfo> Runtime::devices() {
  const detail::Gpus& gpus = parts_->state->gpus();
  std::vector<DeviceInfo> infos;
  for (const detail::Device& device : gpus.devices()) {
    infos.push_back(gpus.describe(device));
  }
  return infos;
}

void Runtime::synchronize(StreamRef stream) {
  detail::ContextScope(parts_->state->gpus(), stream).synchronize();
}

RuntimeCounters Runtime::counters() const {
  return parts_->state->counters().values();
}

void Runtime::shutdown() {
  detail::Builder& builder = parts_->state->binaries().builder();
  builder.background_gate().close();
  builder.gate().close();
}

}  // namespace kiln
