#include "cuda/profiler_range.hpp"

#ifdef KILN_HAS_NVTX
#include <nvtx3/nvToolsExt.h>

#include "core/lazy.hpp"
#include "platform/environment.hpp"

namespace kiln::cuda {

ProfilerRange::ProfilerRange(const std::string& name) {
  // A profiler names its library in this variable. Without it, NVTX is not even initialised.
  if (!platform::variable("NVTX_INJECTION64_PATH")) {
    return;
  }

  nvtxEventAttributes_t range{};
  range.version = NVTX_VERSION;
  range.size = NVTX_EVENT_ATTRIB_STRUCT_SIZE;
  range.messageType = NVTX_MESSAGE_TYPE_ASCII;
  range.message.ascii = name.c_str();
  nvtxDomainHandle_t domain = made_once([] { return nvtxDomainCreateA("kiln"); });
  if (domain != nullptr) {
    nvtxDomainRangePushEx(domain, &range);
    domain_ = domain;
  }
}

ProfilerRange::~ProfilerRange() {
  if (domain_ != nullptr) {
    nvtxDomainRangePop(static_cast<nvtxDomainHandle_t>(domain_));
  }
}

}  // namespace kiln::cuda
#else
namespace kiln::cuda {

ProfilerRange::ProfilerRange(const std::string& /*name*/) {}
ProfilerRange::~ProfilerRange() {
  static_cast<void>(domain_);
}

}  // namespace kiln::cuda
#endif
