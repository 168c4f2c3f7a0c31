// Averages tensors over the GPUs of this process with NCCL, which is opened only when it is needed.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include <dlfcn.h>

#include <kiln/kiln.hpp>

struct ncclComm;

namespace example {

class Nccl {
 public:
  explicit Nccl(const std::vector<int>& devices) : communicators_(devices.size()) {
    call("ncclCommInitAll", communicators_.data(), static_cast<int>(devices.size()), devices.data());
  }

  Nccl(const Nccl&) = delete;
  Nccl& operator=(const Nccl&) = delete;

  ~Nccl() {
    for (ncclComm* const communicator : communicators_) {
      function<int(ncclComm*)>("ncclCommDestroy")(communicator);
    }
  }

  /// Queues replacing each GPU's dense tensor of f32 by the mean of all.
  void average(const std::vector<std::pair<kiln::Tensor, kiln::StreamRef>>& tensors) const {
    constexpr int nccl_float = 7;
    constexpr int nccl_average = 4;
    call("ncclGroupStart");
    for (std::size_t rank = 0; rank < tensors.size(); ++rank) {
      const auto& [tensor, stream] = tensors[rank];
      call("ncclAllReduce", static_cast<const void*>(tensor.data()), tensor.data(),
           static_cast<std::size_t>(tensor.size()), nccl_float, nccl_average, communicators_[rank],
           static_cast<void*>(stream.handle()));
    }
    call("ncclGroupEnd");
  }

 private:
  template <class Function>
  Function* function(const char* name) const {
    return reinterpret_cast<Function*>(dlsym(library_, name));
  }

  template <class... Arguments>
  void call(const char* name, Arguments... arguments) const {
    if (library_ == nullptr) {
      throw std::runtime_error("--gpus needs libnccl.so.2 on the loader's path");
    }
    if (const int result = function<int(Arguments...)>(name)(arguments...); result != 0) {
      throw std::runtime_error(name + std::string(" failed: ") +
                               function<const char*(int)>("ncclGetErrorString")(result));
    }
  }

  void* library_ = dlopen("libnccl.so.2", RTLD_NOW);
  std::vector<ncclComm*> communicators_;
};

}  // namespace example
