#pragma once

#include <string>

namespace kiln::cuda {

/// Marks its own life as a range of the calling thread, in the NVTX domain "kiln". It does nothing unless a
/// profiler is attached, and kiln was built with NVTX's header.
class ProfilerRange {
 public:
  explicit ProfilerRange(const std::string& name);
  ProfilerRange(const ProfilerRange&) = delete;
  ProfilerRange& operator=(const ProfilerRange&) = delete;
  ~ProfilerRange();

 private:
  void* domain_ = nullptr;
};

}  // namespace kiln::cuda
