#include "remote/client.hpp"

#include <utility>

#include "platform/exit.hpp"
#include "platform/process.hpp"

namespace kiln::remote {

Client::~Client() {
  abandon_if_forked();
  if (loop_) {
    loop_->close();
  }
}

std::shared_ptr<Transfer> Client::start(Request request) {
  auto transfer = std::make_shared<Transfer>(std::move(request));
  const std::scoped_lock lock(mutex_);
  abandon_if_forked();
  if (!loop_) {
    loop_ = TransferLoop::start(server_, timeout_);
  }
  loop_->add(transfer);
  return transfer;
}

/// A child has no such thread, and must leave its parent's connections alone.
void Client::abandon_if_forked() {
  if (std::exchange(process_, platform::process_id()) != platform::process_id() && loop_) {
    platform::leak(new std::shared_ptr(std::move(loop_)));
  }
}

}  // namespace kiln::remote
